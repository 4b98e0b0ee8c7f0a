"""Where Python modules are, found without importing them."""

import glob
import os
import site
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any


@cache
def library_folders() -> list[str]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages()]
    return [str(Path(folder).resolve()) for folder in (*folders, str(Path(__file__).parents[1]))]


@lru_cache(maxsize=2**14)
def is_local(file: str) -> bool:
    """Whether a file is the user's own, rather than Python's, shapmill's or an installed one."""
    path = Path(file).resolve()
    if not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return False
    if any(path.is_relative_to(folder) for folder in library_folders()):
        return False
    return not any(map(_is_installed, path.parents))


@lru_cache(maxsize=2**12)
def _is_installed(package: Path) -> bool:
    """As by `pip install --target`, into a folder of any name."""
    if not os.path.isfile(package / "__init__.py"):  # noqa: PTH113
        return False
    return any(package.parent.glob(f"{glob.escape(package.name)}-*.dist-info"))


def local_search_path() -> list[str]:
    """The part of sys.path that a fresh interpreter may lack."""
    entries = (str(Path(entry).resolve()) for entry in sys.path)
    return [entry for entry in entries if Path(entry).exists() and is_local(entry)]


def locate(name: str, first: Sequence[str] = ()) -> ModuleSpec | None:
    """What `import name` would load in a fresh process that searches `first` first."""
    top, *rest = name.split(".")
    spec = PathFinder.find_spec(top, [*first, *sys.path])
    for finder in sys.meta_path:  # editable installs
        spec = spec or finder.find_spec(top, None)
    for part in rest:
        if spec is None or spec.submodule_search_locations is None:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def is_importable(definition: Any) -> bool:
    """Whether another process would find this function or class by its name."""
    home = getattr(definition, "__module__", None)
    module = sys.modules.get(home) if isinstance(home, str) else None
    found: Any = module
    for name in str(getattr(definition, "__qualname__", "<unnamed>")).split("."):
        found = getattr(found, name, None)
    return module is not None and found is definition and is_findable(module)


def is_findable(module: ModuleType) -> bool:
    """Whether another process would get this module by importing its name."""
    if module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    if file is None or not is_local(file):
        return True
    spec = locate(module.__name__)
    return spec is not None and Path(spec.origin or "").resolve() == Path(file).resolve()
