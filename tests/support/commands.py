"""Small commands on disk."""

import textwrap

import shapmill
from shapmill.api.simulators import build_simulator

SETS = "[baseline]\na = 0\nb = 0\n[counterfactual]\na = 1\nb = 1\n"
RUN = ["sh", "run.sh", "{outputs}", "{a}", "{b}"]
# a + 2b + 4ab, whose Shapley values are 3 and 4.
ANSWER = 'echo $(($2 + 2 * $3 + 4 * $2 * $3)) > "$1"'


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(content))
    return folder


def write_shell_study(folder, before="", after=ANSWER, keys=""):
    """run.sh gets the outputs' path as $1, and the parameters a and b as $2 and $3."""
    script = f"{textwrap.dedent(before)}\n{after}\n"
    write_files(
        folder, {"run.sh": script, "study.toml": f"[simulator]\ncommand = {RUN}\n{keys}\n{SETS}"}
    )
    return folder / "study.toml"


def shell_study(*arguments, **options):
    return shapmill.Study.from_file(write_shell_study(*arguments, **options))


def loaded(folder, command=RUN, **keys):
    return build_simulator({"command": command, **keys}, folder).source.load()


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
