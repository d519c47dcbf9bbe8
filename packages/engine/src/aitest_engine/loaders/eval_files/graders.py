"""Vally's `graders`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from aitest_engine.loaders.eval_files import call_checks, exact_checks
from aitest_engine.loaders.eval_files.call_checks import CallPattern
from aitest_engine.loaders.eval_files.case_plan import CasePlan
from aitest_engine.loaders.eval_files.exact_checks import Check, Measure, Substring, Vacuous
from aitest_engine.loaders.eval_files.observed import Observed
from aitest_engine.loaders.eval_files.patterns import Pattern
from aitest_engine.loaders.eval_files.section import Section, as_text

_JUDGES = ("prompt", "panel")
_COUNTS: dict[str, Measure] = {
    "token-budget": exact_checks.tokens,
    "turn-count": exact_checks.replies,
    "error-count": exact_checks.errors,
}


class GraderReader:
    """Adds one grader to a plan: as checks, or else as unchecked."""

    def __init__(self, grader: Section, plan: CasePlan, prompts: int) -> None:
        self._grader, self._plan = grader, plan
        self._kind = grader.needed_text("type").strip().lower()
        self._config = grader.section("config")
        name = grader.text("name")
        self._label = f"{self._kind} ({name})" if name else self._kind
        self._turn, self._scope = grader.count("turn"), self._read_scope()
        if self._turn is not None and self._turn >= prompts:
            raise grader.error(f"`turn` counts from 0, and there are only {prompts}. Lower it.")
        grader.skip("description", "weight")

    def read(self, *, has_rubric: bool) -> None:
        plan, config = self._plan, self._config
        if (
            self._kind in _JUDGES
            and has_rubric
            and not config.fields.keys() & {"prompt", "criteria", "rubric"}
        ):
            return  # It only applies the rubric, which is in `unchecked` already.
        checks = list(self._checks())
        # A key that we do not know may change what the check means.
        if not checks or config.unread or self._grader.unread:
            plan.cannot_check({self._label: {**self._grader.unread, **config.fields}})
            return
        for detail, fault in checks:
            if fault is None:
                plan.cannot_check({self._label: detail})
                continue
            if self._turn is not None or self._scope:
                fault = partial(_narrowed, fault, self._turn, self._scope)
            plan.checks.append((f"{self._label} {detail}".strip(), fault))

    def _read_scope(self) -> str | tuple[str] | None:
        scope = self._grader.take("scope")
        if isinstance(scope, dict):
            return (self._grader.section("scope").needed_text("agent"),)
        if scope not in (None, "parent", "subagent"):
            raise self._grader.error("`scope` must be parent, subagent or {agent: NAME}.")
        return None if scope is None else str(scope)

    def _checks(self) -> Iterator[tuple[str, Check | None]]:
        if self._kind == "tool-calls":
            yield from self._call_checks()
        elif self._kind == "skill-invocation":
            for key, wanted in (("required", True), ("disallowed", False)):
                for name in self._config.texts(key):
                    yield f"{key} {name!r}", partial(exact_checks.skill_used, name, wanted)
        elif fault := self._on_text() or self._on_files() or self._on_the_run():
            yield " ".join(f"{key}={value!r}" for key, value in self._config.fields.items()), fault

    def _is_wanted(self) -> bool:
        negate = self._config.flag("negate")
        return "-not-" not in self._kind if negate is None else not negate

    def _on_text(self) -> Check | None:
        where, _, how = self._kind.replace("-not-", "-").partition("-")
        if where not in ("output", "transcript") or how not in ("contains", "matches"):
            return None
        config = self._config
        sought: Substring | Pattern
        if how == "matches":
            sought = self._pattern(config.needed_text("pattern"))
        else:
            text = (
                config.text("substring") or config.text("value") or config.needed_text("substring")
            )
            config.skip("value")
            sought = Substring(text, ignores_case=not config.flag("case_sensitive"))
        search = exact_checks.in_output if where == "output" else exact_checks.in_any_reply
        return partial(search, sought, self._is_wanted())

    def _on_files(self) -> Check | None:
        kind, config = self._kind.replace("-not-", "-"), self._config
        if kind not in ("file-exists", "file-contains", "file-matches"):
            return None
        if self._turn is not None or self._scope:
            raise self._grader.error("a check of files sees the end of the run. Remove its scope.")
        glob = self._plan.pattern(config.needed_text("path"), "JavaScript glob")
        if kind == "file-exists":
            return partial(exact_checks.file_exists, glob, self._is_wanted())
        sought: Substring | Pattern
        if kind == "file-matches":
            sought = self._pattern(config.needed_text("pattern"))
        else:
            sought = Substring(config.needed_text("value"))
        return partial(exact_checks.in_a_file, glob, sought, self._is_wanted(), must_exist=False)

    def _on_the_run(self) -> Check | None:
        kind, config = self._kind, self._config
        if kind in ("exit-success", "completed"):  # Every case must complete anyway.
            return exact_checks.has_output
        if kind == "diff-empty":
            return exact_checks.no_file_changed
        if kind == "wall-time":
            measure, most = exact_checks.seconds, config.seconds("max")
            return partial(exact_checks.at_most, measure, self._needed_max(most))
        if kind == "tool-call-count":
            calls = partial(exact_checks.calls_of, list(map(self._pattern, config.texts("tools"))))
            return partial(exact_checks.at_most, calls, self._needed_max(config.count("max")))
        if kind in _COUNTS:
            return partial(
                exact_checks.at_most, _COUNTS[kind], self._needed_max(config.count("max"))
            )
        return None

    def _needed_max(self, most: float | None) -> float:
        if most is None:
            raise self._config.error("`max` is missing. Add it.")
        return most

    def _call_checks(self) -> Iterator[tuple[str, Check | None]]:
        for key, check in (
            ("required", call_checks.required),
            ("disallowed", call_checks.disallowed),
        ):
            for item in self._config.items(key):
                pattern = self._call_pattern(item, key)
                yield f"{key} {as_text(item)}", partial(check, pattern) if pattern else None
        for key, joint in (
            ("sequence", call_checks.in_sequence),
            ("parallel", call_checks.in_parallel),
        ):
            if items := self._config.items(key):
                patterns = [each for item in items if (each := self._call_pattern(item, key))]
                is_known = len(patterns) == len(items)
                yield f"{key} {as_text(items)}", partial(joint, patterns) if is_known else None

    def _call_pattern(self, item: object, key: str) -> CallPattern | None:
        """None if it has a key that we do not know, or one that means nothing in this list."""
        fields = item if isinstance(item, dict) else {"name": item}
        entry = Section(fields, self._config.file, f"`{key}` of {self._config.place}")
        counted = entry if key == "required" else Section(None, entry.file, entry.place)
        arguments = entry.section("args")

        def given(section: Section, name: str) -> Pattern | None:
            return None if (source := section.text(name)) is None else self._pattern(source)

        pattern = CallPattern(
            name=self._pattern(entry.needed_text("name")),
            needed_arguments={k: p for k in ("command", "path") if (p := given(entry, k))},
            arguments={k: p for k in arguments.fields if (p := given(arguments, k))},
            all_arguments=given(entry, "pattern"),
            result=given(entry, "result"),
            at_step=counted.count("at_step"),
            before_step=counted.count("before_step", least=1),
            min_count=counted.count("min_count", least=1) or 1,
            is_final=bool(counted.flag("final")),
        )
        return None if entry.unread else pattern

    def _pattern(self, source: str) -> Pattern:
        return self._plan.pattern(source, "JavaScript")


def _narrowed(
    check: Check, turn: int | None, scope: str | tuple[str] | None, seen: Observed
) -> str | None:
    seen = seen.narrowed(turn, scope)
    if (problem := check(seen)) or seen.runs:
        return problem
    raise Vacuous("no such agent ran")
