"""What the checks of a case look at: its runs, or the part of them that a check is limited to."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path, PureWindowsPath

from aitest_engine.loaders.eval_files.patterns import Pattern, Undecided
from aitest_evidence import DiscoveredSkill, EvalResult, ToolCall, Turn
from aitest_evidence.redaction.redactor import PLACEHOLDER
from aitest_evidence.redaction.scan import secrets_in

MAX_SEARCHED_BYTES = 256 * 2**20


@dataclass(frozen=True)
class NumberedReply:
    turn: Turn
    step: int
    """How many replies of the same agent came before it."""


@dataclass(frozen=True)
class Observed:
    results: tuple[EvalResult, ...]
    """One for each prompt."""
    scope: str | tuple[str] | None = None
    """`parent`, `subagent`, or one subagent's name or id in a tuple. None is every agent."""

    def narrowed(self, prompt: int | None, scope: str | tuple[str] | None) -> Observed:
        results = self.results if prompt is None else (self.results[prompt],)
        return replace(self, results=results, scope=scope)

    @cached_property
    def runs(self) -> list[EvalResult]:
        everyone = [run for result in self.results for _, run in result.walk()]
        if self.scope in (None, "parent"):
            return list(self.results) if self.scope else everyone
        return [
            child.result
            for run in everyone
            for child in run.subagent_invocations
            if child.result is not None
            and self.scope in ("subagent", (child.name,), (child.agent_id,), (child.invocation_id,))
        ]

    @cached_property
    def replies(self) -> list[NumberedReply]:
        """In order. A subagent's follow the reply that started it."""
        in_scope, steps = set(map(id, self.runs)), count()

        def of(run: EvalResult, steps: Iterator[int]) -> Iterator[NumberedReply]:
            children = {child.invocation_id: child.result for child in run.subagent_invocations}
            for turn in (turn for turn in run.turns if turn.role == "assistant"):
                if id(run) in in_scope:
                    yield NumberedReply(turn, next(steps))
                for call in turn.tool_calls:
                    if (child := children.pop(call.call_id or "", None)) is not None:
                        yield from of(child, count())
            for child in children.values():
                yield from () if child is None else of(child, count())

        return [reply for result in self.results for reply in of(result, steps)]

    @property
    def texts(self) -> list[str]:
        return [text for run in self.runs for text in run.all_responses]

    @property
    def calls(self) -> list[ToolCall]:
        return [call for reply in self.replies for call in reply.turn.tool_calls]

    @property
    def skills(self) -> set[str]:
        return {skill.name for run in self.runs for skill in run.skill_invocations or ()}

    @property
    def offered_skills(self) -> list[DiscoveredSkill]:
        found = self.results[0].skill_discovery
        return [skill for skill in (found.skills if found else ()) if skill.enabled]

    @property
    def output(self) -> str:
        """The last text that the agent wrote in answer to the last prompt."""
        if self.scope in (None, "parent"):
            return self.results[-1].final_response or ""
        return next(filter(None, (reply.turn.content for reply in reversed(self.replies))), "")

    def refuse_redacted(self, texts: list[str]) -> None:
        """What is not found may be the very secret that was replaced. A live run has the truth."""
        is_redacted = any(result.redactions and not secrets_in(result) for result in self.results)
        if is_redacted and any(map(PLACEHOLDER.search, texts)):
            raise Undecided("a secret in it was redacted, so the absence cannot be shown")

    def files(self, glob: Pattern) -> list[Path]:
        shape = PureWindowsPath(glob.source)
        if shape.anchor or ".." in shape.parts:
            raise Undecided("the path must be inside the working directory")
        return [file for name, file in self._files.items() if glob.is_in(name)]

    @cached_property
    def _files(self) -> dict[str, Path]:
        result = self.results[-1]
        files = result.files_matching("**")
        root = Path(result.working_directory or "").resolve()
        return {file.relative_to(root).as_posix(): file for file in files}


def file_text(file: Path) -> str:
    if file.stat().st_size > MAX_SEARCHED_BYTES:
        raise Undecided(f"{file.name} is over {MAX_SEARCHED_BYTES // 2**20} MiB")
    data = file.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell writes.
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
