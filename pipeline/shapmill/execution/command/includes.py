"""The user's files that a command runs: those it names, those that they name, and so on.

No language is parsed. A source file counts once its name appears outside a comment line, which
errs towards a file too many: that costs `--accept-changes`, where one too few mixes two models.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from shapmill.execution.command.study_files import list_files
from shapmill.execution.simulator.fingerprint import imported_files, references

_SOURCES = {
    *(".m", ".mod", ".r", ".jl", ".do", ".ado", ".mata", ".py", ".sh", ".bash", ".pl", ".rb"),
    *(".f", ".for", ".f77", ".f90", ".f95", ".f03", ".f08", ".inc", ".c", ".cc", ".cpp", ".h"),
    *(".hpp", ".cu", ".rs", ".go", ".java", ".js", ".lua", ".awk", ".gms", ".stan", ".wl", ".wls"),
}
_COMPILED = {".so", ".dylib", ".jar", ".oct", ".mex", ".mexa64", ".mexmaci64", ".mexmaca64", ".p"}
_LOGS = {".log", ".out", ".err", ".rout", ".smcl", ".lst"}
# Languages that call a file by its name without the suffix.
_BY_STEM = {
    ".m",
    ".mod",
    ".do",
    ".ado",
    ".oct",
    ".mex",
    ".mexa64",
    ".mexmaci64",
    ".mexmaca64",
    ".p",
}
_MAKEFILES = {"makefile", "gnumakefile"}
_LARGEST_SOURCE_BYTES = 2**22

_COMMENT_LINE = re.compile(r"^[ \t]*(?:#(?!\s*include)|%|! |//|\* ).*", re.MULTILINE)
_QUOTED = re.compile(r"""(?="([^"\n]{1,200})"|'([^'\n]{1,200})')""")
_PATH = re.compile(r"[\w.+@/-]+")
_WORD = re.compile(r"\w+")


def files_used(folder: Path, commands: Iterable[list[str]], templates: Iterable[str]) -> set[Path]:
    search = _Search(folder)
    waiting = [folder / name for name in templates]
    for program, *arguments in commands:
        waiting += search.program(program)
        waiting += (file for argument in arguments for file in search.argument(argument))
    found: set[Path] = set()
    while waiting:
        file = Path(os.path.normpath(waiting.pop()))
        if file not in found:
            found.add(file)
            waiting += search.included_by(file)
    return found


class _Search:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        listed = (name for name, s in list_files(folder).items() if stat.S_ISREG(s.st_mode))
        self._code = [folder / name for name in listed if _is_code(folder / name)]
        self._by_name, self._by_stem = defaultdict(list), defaultdict(list)
        self._by_folder = defaultdict(list)
        for file in self._code:
            self._by_name[file.name].append(file)
            self._by_folder[str(file.parent), file.suffix].append(file)
            if file.suffix.lower() in _BY_STEM:
                self._by_stem[file.stem].append(file)

    def program(self, name: str) -> list[Path]:
        """Not an installed one, whose upgrade is no more a new model than one of numpy is."""
        if name == "make":
            return [f for f in self._code if f.name.lower() in _MAKEFILES or f.suffix in _SOURCES]
        file = self._folder / Path(name).expanduser()
        is_installed = file.parent.name == "bin" and not file.is_relative_to(self._folder)
        return [file] if _is_file(file) and not is_installed else []

    def argument(self, text: str) -> Iterator[Path]:
        """Also input files of any kind. Under a relative name no run can change them."""
        for name in {text, text.partition("=")[2]}:
            file = self._folder / name
            is_input = not (Path(name).is_absolute() or name.startswith("..") or _is_log(file))
            if _is_file(file) and (is_input or _is_code(file)):
                yield file
        yield from self._named_in(text, self._folder, by_stem=True)
        if re.fullmatch(r"\w+(\.\w+)*", text):  # python -m package.module
            modules = imported_files([text, f"{text}.__main__"], [str(self._folder)])
            yield from (file for file in modules if file.is_relative_to(self._folder))

    def included_by(self, file: Path) -> Iterator[Path]:
        if not _is_file(file) or not _is_code(file) or file.stat().st_size > _LARGEST_SOURCE_BYTES:
            return
        if b"\0" in (content := file.read_bytes()):
            return
        text = _COMMENT_LINE.sub("", content.decode(errors="replace"))
        yield from self._named_in(text, file.parent, by_stem=file.suffix.lower() in _BY_STEM)
        for name in _quoted(text):  # for (file in list.files("R")) source(file)
            for home in {self._folder, file.parent} if name.strip("./") else ():
                yield from self._by_folder.get((os.path.normpath(home / name), file.suffix), [])
        if file.suffix == ".py":
            yield from imported_files(
                references(file, "")[0], [str(file.parent), str(self._folder)]
            )

    def _named_in(self, text: str, home: Path, by_stem: bool) -> Iterator[Path]:
        for name in {*_PATH.findall(text), *_quoted(text)}:
            paths = [folder / name for folder in (home, self._folder)] if "/" in name else []
            exact = [path for path in paths if _is_file(path) and _is_code(path)]
            # A path put together by the script shows only its last part.
            candidates = exact or self._by_name.get(name.rpartition("/")[2], [])
            yield from (
                f for f in candidates if f.parent.name != "bin" or self._folder in f.parents
            )
        if by_stem:
            for word in set(_WORD.findall(text)):
                yield from self._by_stem.get(word, [])


def _quoted(text: str) -> set[str]:
    return {double or single for double, single in _QUOTED.findall(text)}


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (false, not an error, for text too long to be a name)


def _is_log(file: Path) -> bool:
    return file.suffix.lower() in _LOGS


def _is_code(file: Path) -> bool:
    if file.suffix.lower() in _SOURCES | _COMPILED or file.name.lower() in _MAKEFILES:
        return True
    # On some file systems every file is marked executable, so the suffix must agree.
    may_be_program = file.suffix in ("", ".exe", ".x") or file.name == "a.out"
    return may_be_program and os.access(file, os.X_OK)
