"""The warnings and text that came with results, summed up for a report and listed for `status`."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from shapmill.core.decomposition import Decomposition
from shapmill.core.masks import ints_from_words
from shapmill.core.mixer import Mixer
from shapmill.core.table import Table
from shapmill.core.tasks import Diagnostics
from shapmill.core.units import counted

_MOST_WARNINGS, _MOST_ENTRIES, _MOST_VALUES, _MOST_COALITIONS = 10, 20, 5, 5
_LONGEST = 160

_Key = TypeVar("_Key", bound=Hashable)


def with_caveats(decomposition: Decomposition, table: Table) -> Decomposition:
    """With the number of results that warned, and notes on those and on any that were imported."""
    notes, returned = [], int(table.done.sum())
    of_all = f"of {counted(returned, 'simulation')}"
    alike = _alike(table)
    if warned := sum(len(rows) for said, rows in alike if said.warnings):
        commonest, *others = _grouped(alike, lambda said: said.warnings)
        notes.append(
            f"{warned:,} {of_all} returned with a warning{', most often' if others else ''}: "
            f'"{_short(commonest)}". `shapmill status` lists them.'
        )
    if 0 < (imported := int(table.imported.sum())) < returned:
        notes.append(f"{imported:,} {of_all} {'was' if imported == 1 else 'were'} imported.")
    return replace(decomposition, warned=warned, notes=(*decomposition.notes, *notes))


def diagnostic_lines(table: Table, mixer: Mixer, show_all: bool) -> Iterator[str]:
    """Each warning with the coalitions that gave it, and each text entry with its values."""

    def capped(items: list[_Key], most: int) -> list[_Key]:
        return items if show_all else items[:most]

    def rest(count: int, most: int, indent: int) -> list[str]:
        more = f"{' ' * indent}and {count - most:,} more, which --all lists"
        return [more] * (count > most and not show_all)

    def counted_text(text: str, rows: list[int], indent: int) -> str:
        shown = text.strip() if show_all else _short(text)
        return textwrap.indent(f"{shown} ({counted(len(rows), 'simulation')})", " " * indent)

    def coalitions(rows: list[int], indent: int) -> Iterator[str]:
        tasks = table.tasks[np.array(capped(sorted(rows), _MOST_COALITIONS))]
        for name in map(mixer.name, ints_from_words(tasks.masks), tasks.draws.tolist()):
            yield " " * indent + name
        yield from rest(len(rows), _MOST_COALITIONS, indent)

    alike = _alike(table)
    if warnings := _grouped(alike, lambda said: said.warnings):
        yield "\nWarnings of simulations that returned:"
        for text in capped(list(warnings), _MOST_WARNINGS):
            yield counted_text(text, warnings[text], 2)
            yield from coalitions(warnings[text], 4)
        yield from rest(len(warnings), _MOST_WARNINGS, 2)
    entries: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for (name, text), rows in _grouped(alike, lambda said: said.texts).items():
        entries[name][text] = rows
    if entries:
        yield "\nText beside the outputs:"
    for name in capped(sorted(entries), _MOST_ENTRIES):
        yield f"  {name}"
        for text in capped(list(entries[name]), _MOST_VALUES):
            yield counted_text(text, entries[name][text], 4)
            yield from coalitions(entries[name][text], 6) if show_all else ()
        yield from rest(len(entries[name]), _MOST_VALUES, 4)
    yield from rest(len(entries), _MOST_ENTRIES, 2)


def _alike(table: Table) -> list[tuple[Diagnostics, list[int]]]:
    """The current results that share each object, since hashing it for every row is slow."""
    done, rows = table.done.tolist() if table.diagnostics else [], defaultdict(list)
    for row, said in table.diagnostics.items():
        if done[row]:
            rows[id(said)].append(row)
    return [(table.diagnostics[each[0]], each) for each in rows.values()]


def _grouped(
    alike: list[tuple[Diagnostics, list[int]]], keys: Callable[[Diagnostics], Iterable[_Key]]
) -> dict[_Key, list[int]]:
    """The rows that have each key, the commonest first."""
    grouped: dict[_Key, list[int]] = defaultdict(list)
    for said, rows in alike:
        for key in dict.fromkeys(keys(said)):
            grouped[key] += rows
    return dict(sorted(grouped.items(), key=lambda item: (-len(item[1]), min(item[1]))))


def _short(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST else f"{line[: _LONGEST - 3]}..."
