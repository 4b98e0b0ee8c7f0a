"""What a program could have looked for, since nothing shows a look that finds nothing.

It can only look for what its code names. A name too many costs a rerun, after a change.
"""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from shapmill.simulators.observation.contents import LARGEST_READ_BYTES, SOURCE_SUFFIXES
from shapmill.simulators.observation.environment import is_relevant

_OF_THE_LOADER = re.compile(r"\w*PATH|LD_\w+|R_LIBS\w*|JULIA_PROJECT")
_FILE_NAME = re.compile(rb"(?<![\w./*-])[\w*][\w/*-]{0,100}\.[A-Za-z]\w{0,7}\b")


def variables_in_reach(files: Sequence[str], search_path: Sequence[str]) -> set[str]:
    """Of the environment, given the files that were read."""
    names = set(filter(is_relevant, os.environ))
    found = set(filter(_OF_THE_LOADER.fullmatch, names))
    for code in _code(files, search_path):
        likely = (name for name in names - found if os.fsencode(name) in code)
        found |= {n for n in likely if re.search(rb"\b%s\b" % re.escape(os.fsencode(n)), code)}
    return found


def files_in_reach(files: Sequence[str], search_path: Sequence[str]) -> set[str]:
    """In the study's folder: those that scripts name, and the like of those read in a subfolder."""
    scripts = (code for code in _code(files, search_path) if b"\0" not in code)
    patterns = {os.fsdecode(name) for code in scripts for name in _FILE_NAME.findall(code)}
    inner = (path for path in map(Path, files) if len(path.parts) > 1 and path.suffix != ".py")
    patterns |= {
        f"{glob.escape(str(path.parent))}/*{glob.escape(path.suffix)}"
        for path in inner
        if path.parts[0] not in (os.sep, os.pardir)
    }
    return {name for each in patterns for name in glob.glob(each, root_dir=search_path[0])}  # noqa: PTH207


def _code(files: Sequence[str], search_path: Sequence[str]) -> Iterator[bytes]:
    for name in files:
        with suppress(OSError, StopIteration):
            path = next(p for home in search_path if (p := Path(home, name)).is_file())
            is_own_program = not Path(name).is_absolute() and os.access(path, os.X_OK)
            is_code = path.suffix.lower() in SOURCE_SUFFIXES or is_own_program
            if is_code and path.stat().st_size <= LARGEST_READ_BYTES:
                yield path.read_bytes()
