"""Reading TOML files."""

import os
import tomllib
from pathlib import Path
from typing import Any

from shapmill.core import checks
from shapmill.core.errors import InputError


def absolute_file(path: str | os.PathLike[str]) -> Path:
    """Links are not followed, so a linked study belongs to the folder that holds the link."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it with that encoding.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def read_section(path: Path, name: str) -> dict[str, Any]:
    """One table of a file, such as [assume]. A file that holds nothing else may omit its header."""
    document = read_toml(path)
    if name not in document and ("baseline" in document or "inputs" in document):
        raise InputError(f"{path} has no [{name}] table.")
    return checks.table(document.get(name, document), f"[{name}] in {path}")
