"""How an imported module differs from its file, which is all that a worker would see."""

import ast
import inspect
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from shapmill.core.digest import digest
from shapmill.core.errors import InputError
from shapmill.core.modules import is_local

Settings = dict[str, dict[str, Any]]  # by module, then by name
_SCALARS = (bool, int, float, str, type(None))


def settings_in_memory(files: Collection[Path]) -> Settings:
    """Constants that were set after import, as by `model.GRID = 500`. Refuses outdated code."""
    found = {}
    for module, file in _loaded(files):
        try:
            tree = ast.parse(file.read_bytes())
        except SyntaxError as error:
            raise _outdated(module) from error
        if _has_outdated_code(module, compile(tree, str(file), "exec", dont_inherit=True)):
            raise _outdated(module)
        now = {name: (value, vars(module).get(name, value)) for name, value in _constants(tree)}
        if changed := {k: v for k, (was, v) in now.items() if isinstance(v, _SCALARS) and v != was}:
            found[module.__name__] = changed
    return found


def _loaded(files: Collection[Path]) -> Iterator[tuple[ModuleType, Path]]:
    for name, module in list(sys.modules.items()):
        loader: Any = getattr(module, "__dict__", {}).get("__loader__")
        # Other loaders, such as pytest's, rewrite the code that they read.
        is_plain = type(loader) is SourceFileLoader and name != "__main__"
        if is_plain and Path(loader.path) in files and is_local(loader.path):
            yield module, Path(loader.path)


def _constants(tree: ast.Module) -> Iterator[tuple[str, Any]]:
    """Names that the file sets once, to a literal number or string."""
    nodes = list(ast.walk(tree))
    stores = Counter(
        n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    )
    for node in tree.body:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=value)):
                if stores[name] == 1 and value is not None:
                    yield name, value


def _has_outdated_code(module: ModuleType, fresh: CodeType) -> bool:
    on_disk = {digest(code) for code in _nested(fresh)}
    classes = (value for value in vars(module).values() if isinstance(value, type))
    members = [*vars(module).values(), *(m for each in classes for m in vars(each).values())]
    functions = (inspect.unwrap(each) for each in members if isinstance(each, FunctionType))
    codes = (code for each in functions if (code := getattr(each, "__code__", None)))
    own = (code for code in codes if code.co_filename == fresh.co_filename)
    return any(digest(code) not in on_disk for code in own)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _outdated(module: ModuleType) -> InputError:
    return InputError(
        f"{module.__file__} has been edited since it was imported, so this process and the file "
        f"hold different models. Call importlib.reload({module.__name__}), or restart Python."
    )
