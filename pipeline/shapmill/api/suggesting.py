"""The coalitions worth simulating next, for people who run their model by hand."""

from dataclasses import dataclass
from itertools import compress, zip_longest
from pathlib import Path

import numpy as np

from shapmill.analysis.analysis import Analysis
from shapmill.api.kinds import STUDY, analysis_of
from shapmill.api.options import Options
from shapmill.api.reporting import lead_of, read
from shapmill.core.arrays import Bools
from shapmill.core.errors import InputError
from shapmill.core.masks import coalition_name, ints_from_words, words_from_ints
from shapmill.core.messages import say
from shapmill.core.mixer import Parameters
from shapmill.core.table import Table
from shapmill.estimators.gaussian_process.budget import most_useful
from shapmill.games.game import Game
from shapmill.plans.designs import design_for
from shapmill.plans.told import ColumnSample
from shapmill.problems.comparisons import on_any_orders
from shapmill.problems.mixes import Mixes, switch_names
from shapmill.problems.parameters import dotted, value_at

_MOST_TO_FINISH = 64  # coalitions; with more, a person is after an estimate


@dataclass(frozen=True)
class Suggestion:
    coalition: str
    parameters: Parameters  # those in any group
    has_failed: bool
    lacks: list[str]  # the outputs that an import left blank


def next_coalitions(store: Path, count: int, options: Options) -> list[Suggestion]:
    """Those never tried come first, the most useful at the top; then blanks, then failures."""
    snapshot = read(store)
    if snapshot.manifest.kind != STUDY:
        raise InputError(f"{store} holds random draws of inputs. Raise --budget to add to it.")
    table, analysis = snapshot.table, options.applied(analysis_of(snapshot.manifest))
    failed = dict.fromkeys(ints_from_words(table.tasks.masks[table.failed]))
    blanks, is_filled = _blanks(table)
    mixes, names = Mixes(analysis.spec), switch_names(analysis.spec)
    paths = [path for paths in analysis.spec.paths.values() for path in paths]

    def suggestion(mask: int) -> Suggestion:
        parameters = mixes.parameters(mask)
        shown = {dotted(path): value_at(parameters, path) for path in paths}
        lacks = _lacking(table, blanks[mask], is_filled) if mask in blanks else []
        return Suggestion(coalition_name(mask, names), shown, mask in failed, lacks)

    if lead := lead_of(store, table, analysis, options.are_given):
        say(lead)
    will_fail = bool(lead) and len(failed) > 1
    again = [] if analysis.rules.feasible_orders else [*blanks, *(() if will_fail else failed)]
    is_needed = on_any_orders(analysis.comparisons, words_from_ints(again, analysis.spec.n_bits))
    masks = dict.fromkeys([*_untried(table, analysis, count), *compress(again, is_needed)])
    return [suggestion(mask) for mask in list(masks)[:count]]


def _blanks(table: Table) -> tuple[dict[int, list[int]], Bools]:
    """Each coalition's imported rows that lack a column which others have; and those columns.

    A simulator's NaN is no blank, since another run would give it again.
    """
    done = np.flatnonzero(table.done)
    is_spoilt, is_filled = np.zeros(len(done), np.bool_), np.zeros(table.layout.width, np.bool_)
    for block in table.column_blocks() if table.imported.any() else ():
        is_blank = np.isnan(table.read(done, block))
        is_filled[block] = ~is_blank.all(axis=0)
        is_spoilt |= (is_blank & is_filled[block]).any(axis=1)
    spoilt = done[is_spoilt & table.imported[done]]
    blanks: dict[int, list[int]] = {}
    for mask, row in zip(ints_from_words(table.tasks.masks[spoilt]), spoilt.tolist(), strict=True):
        blanks.setdefault(mask, []).append(row)
    return blanks, is_filled


def _lacking(table: Table, rows: list[int], is_filled: Bools) -> list[str]:
    is_blank = np.zeros_like(is_filled)
    for block in table.row_blocks(np.array(rows)):
        is_blank |= np.isnan(block.values).any(axis=0) & is_filled
    return [name for name, span in table.layout.columns.items() if is_blank[span].any()]


def _untried(table: Table, analysis: Analysis, count: int) -> list[int]:
    """What each comparison's design would run, in turn. Some may be another's too."""
    sample = ColumnSample(analysis, lambda: table.layout, by_bounds=bool(analysis.assumed))
    for rows in table.row_blocks(table.done | table.failed):
        if sample.of(rows.values).size:
            break
    lists = [_chosen(game, analysis, sample, count) for game in analysis.games(table)]
    return [mask for masks in zip_longest(*lists) for mask in masks if mask is not None]


def _chosen(game: Game, analysis: Analysis, sample: ColumnSample, count: int) -> list[int]:
    comparison, orders = game.comparison, game.comparison.orders
    is_small = orders.n_coalitions <= _MOST_TO_FINISH
    can_estimate = len(sample.columns) > 0 and len(game.coalitions) < most_useful(orders)
    estimates = can_estimate and not (is_small or analysis.assumed)
    narrows = not (estimates or (is_small and analysis.rules.feasible_orders))
    design = design_for(comparison, analysis, sample, narrows=narrows, estimates=estimates)
    columns = list(map(game.column_reader(), sample.columns.tolist()))
    levels = np.reshape(columns, (len(columns), len(game.coalitions))).T
    design.tell(ints_from_words(game.coalitions), levels)
    chosen = words_from_ints(design.ask(count), orders.n_groups)
    return ints_from_words(comparison.stored_masks(chosen))
