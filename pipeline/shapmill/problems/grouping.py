"""Named groups of parameters, which may nest to any depth."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from shapmill.core.decomposition import Group
from shapmill.core.errors import InputError
from shapmill.core.masks import MAX_GROUPS

Tree: TypeAlias = "dict[str, list[str] | Tree]"


@dataclass(frozen=True)
class Grouping:
    """A tree of groups. The innermost ones hold members, and each has one bit of a mask."""

    tree: Tree

    @classmethod
    def parse(cls, groups: Mapping[str, Any] | Sequence[Any]) -> "Grouping":
        """From {name: members or inner groups}, or a list in which each member is its own group."""
        grouping = cls(_parse_tree(groups if isinstance(groups, Mapping) else _named(groups), None))
        _refuse_repeats([group.name for group in grouping.groups])
        if len(grouping.leaves) > MAX_GROUPS:
            raise InputError(
                f"There are {len(grouping.leaves):,} groups, and the limit is {MAX_GROUPS}. "
                "Join some parameters into larger groups."
            )
        return grouping

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        """Every group, each parent before its children."""
        return tuple(group for group, _ in _walk(self.tree, None))

    @cached_property
    def leaves(self) -> dict[str, list[str]]:
        return {
            group.name: inner for group, inner in _walk(self.tree, None) if isinstance(inner, list)
        }

    @property
    def is_nested(self) -> bool:
        return len(self.groups) > len(self.leaves)

    def leaves_under(self, name: str) -> list[str]:
        inner = next(inner for group, inner in _walk(self.tree, None) if group.name == name)
        return [name] if isinstance(inner, list) else list(Grouping(inner).leaves)

    def keeping(self, leaves: Collection[str]) -> "Grouping":
        def pruned(tree: Tree) -> Tree:
            kept: Tree = {}
            for name, inner in tree.items():
                if isinstance(inner, dict) and (rest := pruned(inner)):
                    kept[name] = rest
                elif name in leaves:
                    kept[name] = inner
            return kept

        return Grouping(pruned(self.tree))


def _walk(tree: Tree, parent: str | None) -> Iterator[tuple[Group, "list[str] | Tree"]]:
    for name, inner in tree.items():
        yield Group(name, parent), inner
        if isinstance(inner, dict):
            yield from _walk(inner, name)


def _named(groups: Sequence[Any]) -> dict[str, Any]:
    if isinstance(groups, str) or not isinstance(groups, Collection):
        raise InputError(f"groups must map each group's name to its parameters, not be {groups!r}.")
    names = [", ".join(map(str, g)) if isinstance(g, list | tuple) else str(g) for g in groups]
    _refuse_repeats(names)
    return dict(zip(names, groups, strict=True))


def _parse_tree(groups: Mapping[str, Any], parent: str | None) -> Tree:
    if not groups:
        where = f"Group {parent!r}" if parent else "The list of groups"
        raise InputError(f"{where} is empty. Give it a parameter, or remove it.")
    tree: Tree = {}
    for name, inner in groups.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A group's name must be text, not {name!r}.")
        members = [inner] if isinstance(inner, str) else inner
        if isinstance(members, Mapping) or (isinstance(members, Collection) and not len(members)):
            tree[name] = _parse_tree(dict(inner), name)
        elif isinstance(members, Collection) and all(isinstance(m, str) for m in members):
            tree[name] = list(dict.fromkeys(map(str, members)))
        else:
            raise InputError(
                f'Group {name!r} must be a list of parameter names, such as ["a", "b"], '
                f"or a table of inner groups, not {inner!r}."
            )
    return tree


def _refuse_repeats(names: list[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(f"Two groups are named {name!r}. Give each its own name.")
        seen.add(name)
