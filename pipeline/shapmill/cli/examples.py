"""`init`: the bundled examples are data to the product, which never imports them."""

import shlex
import shutil
import sys
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from shapmill.core.errors import InputError, listing, suggest


def init(options: Namespace) -> None:
    examples = _examples()
    if options.example is None:
        for name, folder in examples.items():
            title = (folder / "study.toml").read_text(encoding="utf-8").splitlines()[0]
            print(f"{name:<18}{title.lstrip('# ')}")
        return
    if options.example not in examples:
        raise InputError(
            f"There is no example {options.example!r}. {suggest(options.example, examples)}"
        )
    target = options.folder or Path(options.example)
    files = [file for file in examples[options.example].iterdir() if file.is_file()]
    copies = {target / file.name: file for file in files}
    if target.is_file():
        raise InputError(f"{target} is a file. Name a folder for the example.")
    if edited := [
        str(c) for c, file in copies.items() if c.exists() and c.read_bytes() != file.read_bytes()
    ]:
        raise InputError(f"{listing(edited)} would be overwritten. Choose another folder.")
    target.mkdir(parents=True, exist_ok=True)
    for copy, file in copies.items():
        shutil.copyfile(file, copy)
    print(
        f"Wrote {target}. Next: shapmill run {shlex.quote(str(target / 'study.toml'))}",
        file=sys.stderr,
    )


def _examples() -> dict[str, Path]:
    package = find_spec("shapmill_simulators")
    assert package and package.origin
    studies = sorted(Path(package.origin).parent.glob("*/study.toml"))
    return {study.parent.name: study.parent for study in studies}
