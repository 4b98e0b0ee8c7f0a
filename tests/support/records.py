"""Where `to_dict()` keeps its entries."""


def by_name(record, output="output"):
    return {name: group["value"] for name, group in record["outputs"][output]["groups"].items()}


def measure_in(group, name):
    """A group's `ceteris_paribus` or `leave_one_out`, and its interval or None."""
    return group["measures"][name], group.get("measure_intervals", {}).get(name)


def interactions_in(output):
    """Each pair's value, and its interval or None."""
    pairs = output.get("interactions") or ()
    return {tuple(pair["groups"]): (pair["value"], pair.get("interval")) for pair in pairs}


def chained_in(record, output):
    """The total over consecutive scenarios, and each group's value."""
    chained = record["chained"][output]
    return chained["total"], {name: group["value"] for name, group in chained["groups"].items()}


def notes_in(record):
    """The report's own notes, then those of each output."""
    return [
        *record["notes"],
        *(n for output in record["outputs"].values() for n in output["notes"]),
    ]
