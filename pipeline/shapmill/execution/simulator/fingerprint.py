"""Digests of all that defines a simulator, so that two models' results are never mixed.

A fingerprint maps "function" or "command", and keys such as "file PATH" and "variable NAME",
to digests.
"""

import ast
import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from shapmill.core.modules import is_local, library_folders, locate

Fingerprint = dict[str, str]
FILE = "file "
MISSING = "missing"
VARIES = "varies"  # a variable that the simulator itself changes, such as a count of its calls


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return MISSING


def file_key(path: Path, search_path: Sequence[str]) -> str:
    """A name for a file that outlives a move of the study's folder, or another working one."""
    path = Path(os.path.normpath(path.absolute()))
    # Not sys.path, which a simulator may extend in ways that the driver never sees.
    homes = (entry for entry in (*library_folders(), *search_path) if path.is_relative_to(entry))
    return FILE + os.path.relpath(path, max(homes, key=len, default=search_path[0]))


def files_fingerprint(paths: Iterable[Path], search_path: Sequence[str]) -> Fingerprint:
    return {file_key(path, search_path): file_digest(path) for path in paths}


def changes(stored: Fingerprint, current: Fingerprint, search_path: Sequence[str]) -> list[str]:
    """What differs. Files that only a run discovers, by importing them, are looked up again."""
    return [
        f"the {key} has {'gone' if now == MISSING else 'changed'}"
        for key, now in refreshed(stored, current, search_path).items()
        if stored.get(key, now) != now != VARIES
    ]


def refreshed(stored: Fingerprint, current: Fingerprint, search_path: Sequence[str]) -> Fingerprint:
    """The current fingerprint, with what earlier runs added to it."""
    merged = dict(current)
    for key, digest in stored.items():
        if digest == VARIES:
            merged[key] = VARIES
        elif key.startswith(FILE) and key not in current:
            places = (Path(entry, key.removeprefix(FILE)) for entry in (*search_path, *sys.path))
            merged[key] = next((file_digest(p) for p in places if p.exists()), MISSING)
        elif key in ("function", "command"):
            merged.setdefault(key, MISSING)
    return merged


def imported_files(
    modules: Iterable[str], search_path: Sequence[str], package: str = ""
) -> set[Path]:
    """The user's files that these modules import, at any depth and inside functions too.

    Files of `package` count even when it is an installed one.
    """
    files: set[Path] = set()
    waiting, seen = list(modules), set()
    while waiting:
        name = waiting.pop()
        if not name or name in seen:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        spec = locate(name, search_path)
        file = spec.origin if spec and spec.has_location else None
        if file and (is_local(file) or name.partition(".")[0] == package):
            home = name if Path(file).stem == "__init__" else name.rpartition(".")[0]
            named, scripts = references(Path(file), home)
            files |= {Path(file), *scripts}
            waiting += named
    return files


def references(file: Path, package: str) -> tuple[list[str], list[Path]]:
    """The modules that a file's imports could name, and the Python files that its strings do."""
    modules: list[str] = []
    scripts: list[Path] = []
    try:
        waiting: list[ast.AST] = [ast.parse(file.read_bytes())]
    except (SyntaxError, ValueError):  # compiled, or broken, which loading it will report
        waiting = []
    while waiting:
        match node := waiting.pop():
            case ast.If(
                test=ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])
            ):
                waiting += node.orelse
            case ast.Import(names=names):
                modules += [alias.name for alias in names]
            case ast.ImportFrom(module=module, names=names, level=level):
                above = package.rsplit(".", level - 1)[0] if level else None
                modules += [".".join(filter(None, [above, module, each.name])) for each in names]
            case ast.Constant(value=str(text)) if text.endswith(".py"):
                scripts += filter(os.path.isfile, [file.parent / text])
            case _:
                waiting += ast.iter_child_nodes(node)
    return modules, scripts


class FileWatch:
    """Digests, in the simulator's own process, of the files that it has really used."""

    def __init__(self, reread: Sequence[Path], search_path: Sequence[str]) -> None:
        self._search_path = search_path
        self._versions: dict[Path, tuple[int, int] | None] = dict.fromkeys(reread, (-1, -1))
        self._modules = set(sys.modules)

    def news(self) -> Fingerprint:
        """Modules imported since the last look, and files read anew each call that have changed."""
        paths = []
        if len(sys.modules) != len(self._modules):
            modules = dict(sys.modules)
            files = [
                vars(m).get("__file__")
                for n in modules.keys() - self._modules
                if hasattr(m := modules[n], "__dict__")
            ]
            paths = [Path(f) for f in files if isinstance(f, str) and self._is_source(f)]
            self._modules = set(modules)
        for path, before in self._versions.items():
            if (now := _version(path)) != before:
                self._versions[path] = now
                paths.append(path)
        return files_fingerprint(paths, self._search_path) if paths else {}

    def _is_source(self, file: str) -> bool:
        """Leaves out code that libraries generate and import from their caches."""
        if not (is_local(file) and Path(file).is_file()):
            return False
        entries = (Path(entry).absolute() for entry in (*self._search_path, *sys.path))
        return any(Path(file).absolute().is_relative_to(entry) for entry in entries)


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
