"""Digests of what is on disk.

A file may have several, separated by spaces. It is unchanged while any one of them still holds.
"""

import ast
import hashlib
import os
import stat
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from shapmill.store.files import holds_store

MISSING = "missing"
CLOCK_TICK_SECONDS = 0.01  # by which a file's date may lag
LARGEST_READ_BYTES = 2**26  # unless it is declared, a larger file is known by its size and date
_LARGEST_SOURCE_BYTES = 2**20
_MOST_FILES_LISTED = 20_000
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
# Pygments' names. Its Octave lexer also reads MATLAB.
_LEXERS = {
    ".r": "r",
    ".jl": "julia",
    ".m": "octave",
    ".do": "stata",
    ".ado": "stata",
    ".stan": "stan",
    **dict.fromkeys((".f90", ".f95", ".f03", ".f08"), "fortran"),
    **dict.fromkeys((".f", ".for", ".f77"), "fortranfixed"),
    **dict.fromkeys((".c", ".cc", ".cpp", ".h", ".hpp", ".cu"), "cpp"),
    ".sh": "bash",
    ".bash": "bash",
    ".pl": "perl",
    ".rb": "ruby",
    ".lua": "lua",
    ".awk": "awk",
    ".rs": "rust",
    ".go": "go",
    ".java": "java",
    ".js": "javascript",
}
SOURCE_SUFFIXES = {".py", *_LEXERS}


def path_digest(path: Path, is_declared: bool = False, is_quick: bool = False) -> str:
    """A quick one is of the bytes alone, and spares the parsing of source code."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return short_digest(repr(sorted(islice(_listing(str(path)), _MOST_FILES_LISTED))))
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would take its content away
            return MISSING
        version = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return _file_digest(path, version, is_declared, is_quick)
    except OSError:
        return MISSING


def short_digest(content: str | bytes) -> str:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:32]


@lru_cache(maxsize=2**14)
def _file_digest(path: Path, version: tuple[int, ...], is_declared: bool, is_quick: bool) -> str:
    size, modified, _ = version
    if size <= LARGEST_READ_BYTES:
        content = path.read_bytes()
        forms = [content] if is_quick else [content, _meaning(content, path.suffix.lower())]
        return " ".join(map(short_digest, forms))
    dated = short_digest(f"{size} {modified}")
    if not is_declared:
        return dated
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()[:32]} {dated}"


def _meaning(content: bytes, suffix: str) -> str | bytes:
    """Text without its kind of line ends, and source code without comments and docstrings."""
    if b"\0" in content:
        return content
    content = content.replace(b"\r\n", b"\n")
    if suffix == ".py":
        with suppress(SyntaxError, ValueError, RecursionError):
            return _bare_python(content)
    elif suffix in _LEXERS and len(content) <= _LARGEST_SOURCE_BYTES:
        return _without_comments(content.decode(errors="surrogateescape"), _LEXERS[suffix])
    return content


def _bare_python(content: bytes) -> str:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(content)
    waiting: list[Any] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            del node.body[0]
        waiting += (inner for part in ("body", "orelse") for inner in getattr(node, part, ()))
    return ast.unparse(tree)


def _without_comments(text: str, language: str) -> str:
    from pygments.lexers import get_lexer_by_name
    from pygments.token import Comment

    remarks = (Comment, Comment.Single, Comment.Multiline)  # not `#!` or the preprocessor's lines
    code = "".join(
        "\n" * ("\n" in word) if kind in remarks and not word.startswith("!$") else word
        for kind, word in get_lexer_by_name(language).get_tokens(text)
    )
    return "\n".join(filter(None, map(str.rstrip, code.split("\n"))))


def _listing(folder: str, prefix: str = "") -> Iterator[tuple[str, int, int]]:
    """Each file's name, size and date, without what changes just by being used."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__pycache__":
                continue
            if not entry.is_dir(follow_symlinks=False):
                status = entry.stat(follow_symlinks=False)
                yield prefix + entry.name, status.st_size, status.st_mtime_ns
            elif entry.name != "tests" and not holds_store(entry.path):
                yield from _listing(entry.path, f"{prefix}{entry.name}/")
