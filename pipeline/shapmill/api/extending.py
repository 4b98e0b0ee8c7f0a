"""Going on in a store whose study has gained scenarios or comparisons."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from shapmill.api.kinds import spec_of
from shapmill.core.errors import listing
from shapmill.core.masks import ints_from_words, words_from_ints
from shapmill.core.messages import say
from shapmill.problems.matching import moved_bits, with_bits_moved
from shapmill.store.manifest import Manifest

if TYPE_CHECKING:
    from shapmill.store.writer import StoreWriter


def extend(writer: "StoreWriter", stored: Manifest) -> None:
    """Give every row the mask that its parameters have under the writer's new manifest.

    Rows keep their places, so all that verification has recorded of them still holds.
    """
    old, new = spec_of(stored), spec_of(manifest := writer.manifest)
    kept = [new.baseline_name, *new.scenarios_kept(old)]
    names = dict(zip([old.baseline_name, *old.scenarios], kept, strict=True))
    if gained := [name for name in new.scenarios if name not in kept]:
        move = partial(with_bits_moved, targets=moved_bits(old, new), n_bits=new.n_bits)

        def moved(mask: int) -> int:  # a negative one stands for every bit
            return -1 if mask < 0 else ints_from_words(move(words_from_ints([mask], old.n_bits)))[0]

        readers = {key: list(map(moved, masks)) for key, masks in manifest.readers.items()}
        writer.replace_masks(replace(manifest, readers=readers), move(writer.table().tasks.masks))
    else:
        known = [[names[first], names[second]] for first, second in old.compare]
        gained = [" → ".join(pair) for pair in new.compare if pair not in known]
    if gained:
        say(f"The study has gained {listing(gained)}. Its stored simulations still count.")
