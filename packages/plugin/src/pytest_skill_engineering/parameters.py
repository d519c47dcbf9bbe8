"""The id of each of a test's parameters. pytest keeps only one for each `parametrize`."""

from __future__ import annotations

import pytest

from pytest_skill_engineering.repetitions import AXIS


def parameter_ids(item: pytest.Item) -> dict[str, str]:
    if (callspec := getattr(item, "callspec", None)) is None:
        return {}
    ids = {
        name: _own_id(name, value, callspec.indices[name])
        for name, value in callspec.params.items()
    }
    groups, given = _groups(item, list(ids)), getattr(callspec, "_idlist", ())
    for names, id_ in zip(groups, given, strict=True) if len(groups) == len(given) else ():
        if id_ != "-".join(ids[name] for name in names):  # The user named this set.
            ids |= dict.fromkeys(names, id_)
    if isinstance(model := callspec.params.get("aitest_model"), str):
        ids["aitest_model"] = model  # As it was given, whatever pytest escapes.
    return {name: id_ for name, id_ in ids.items() if name != AXIS}


def _own_id(name: str, value: object, index: int) -> str:
    return str(value) if isinstance(value, str | int | float | None) else f"{name}{index}"


def _groups(item: pytest.Item, names: list[str]) -> list[list[str]]:
    together: dict[str, list[str]] = {}
    for mark in item.iter_markers("parametrize"):
        listed = mark.args[0] if mark.args else mark.kwargs["argnames"]
        group = listed.replace(",", " ").split() if isinstance(listed, str) else list(listed)
        together |= dict.fromkeys(group, group)
    groups = (together.get(name, [name]) for name in names)
    return [list(group) for group in dict.fromkeys(map(tuple, groups))]
