"""Simulators that are Python functions, named in a study file."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from shapmill.core.errors import InputError, suggest
from shapmill.core.modules import is_local, locate
from shapmill.simulators.observation.fingerprint import Fingerprint, files_fingerprint


@dataclass(frozen=True)
class NamedFunction:
    """`model.py:simulate` or `package.module:simulate`. The driver never imports it."""

    reference: str
    folder: Path

    def __post_init__(self) -> None:
        if not self._where or not self._name:
            raise InputError(
                f'function must look like "model.py:simulate" or "package.module:name", '
                f"not {self.reference!r}."
            )
        if self._file and not self._file.is_file():
            near = [path.name for path in self._file.parent.glob("*.py")]
            hint = suggest(self._file.name, near) if near else "Paths start at the study's folder."
            raise InputError(f"The simulator's file {self._file} does not exist. {hint}")

    @property
    def _where(self) -> str:
        return self.reference.rpartition(":")[0]

    @property
    def _name(self) -> str:
        return self.reference.rpartition(":")[2]

    @property
    def _file(self) -> Path | None:
        if not self._where.endswith(".py"):
            return None
        return (self.folder / Path(self._where).expanduser()).resolve()

    def _module(self) -> tuple[str, Path]:
        """The module's name, and the folder that it is imported from."""
        if self._file is None:
            return self._where, self.folder
        parts, root = [self._file.stem.replace(".", "_")], self._file.parent
        while (root / "__init__.py").is_file() and root != self.folder:
            parts, root = [root.name, *parts], root.parent
        return ".".join(parts), root

    @property
    def import_folders(self) -> list[Path]:
        return [self._module()[1], *([self._file.parent] if self._file else [])]

    def record(self) -> dict[str, Any]:
        return {"function": self.reference}

    def fingerprint(self, search_path: Sequence[str]) -> Fingerprint:
        module, _ = self._module()
        file = self._file
        if file is None:
            if (spec := locate(module, search_path)) is None:
                raise InputError(
                    f"There is no module {module!r}, in the study's folder or installed. "
                    f'For a file, write "{module}.py:{self._name}".'
                )
            file = Path(spec.origin or "")
        return {"function": f"{module}:{self._name}"} | files_fingerprint([file], search_path)

    def moved(self, folder: Path) -> Self:
        return replace(self, folder=folder)

    def reload(self, search_path: Sequence[str]) -> Callable[..., Any]:
        remove_modules(search_path)
        return self.load()

    def load(self) -> Callable[..., Any]:
        found: Any = self._import()
        for name in self._name.split("."):
            if not hasattr(found, name):
                functions = [k for k, v in vars(found).items() if callable(v) and k[0] != "_"]
                hint = suggest(name, functions) if functions else "It defines none."
                raise InputError(f"{self._where} has no function {name!r}. {hint}")
            found = getattr(found, name)
        if not callable(found):
            raise InputError(f"{self.reference} is not a function. Name one that takes `params`.")
        return found  # type: ignore[no-any-return]

    def _import(self) -> ModuleType:
        name, _ = self._module()
        if self._file is None or "." in name:
            return importlib.import_module(name)
        # By path, so that a model called random.py is not mistaken for Python's own module.
        name = f"_{name}_simulator" if name in sys.modules else name
        spec = importlib.util.spec_from_file_location(name, self._file)
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


def remove_modules(folders: Sequence[str]) -> dict[str, Any]:
    """Take out of `sys.modules` those of the user's that are imported from these folders."""

    tops = {
        entry.name.removesuffix(".py") for folder in folders for entry in Path(folder).glob("*")
    }
    tops.discard("__main__")
    names = [name for name in list(sys.modules) if name.partition(".")[0] in tops]
    return {name: sys.modules.pop(name) for name in names if is_users_source(sys.modules[name])}


def is_users_source(module: object) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and file.endswith(".py") and is_local(file)
