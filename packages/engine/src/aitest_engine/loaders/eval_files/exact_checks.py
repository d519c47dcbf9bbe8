"""The checks that the formats share. Each returns what is wrong, or None if it holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from aitest_engine.loaders.eval_files.observed import Observed, file_text
from aitest_engine.loaders.eval_files.patterns import Pattern, Undecided
from aitest_evidence.text import first_few

Check = Callable[[Observed], str | None]
Measure = Callable[[Observed], float | None]


class Vacuous(Exception):
    """A check could not have failed in this run, so it is unchecked. The message says why."""


@dataclass(frozen=True)
class Substring:
    text: str
    ignores_case: bool = False

    def is_in_any(self, texts: Iterable[str]) -> bool:
        if self.ignores_case:
            return any(self.text.lower() in text.lower() for text in texts)
        return any(self.text in text for text in texts)


def has_output(seen: Observed) -> str | None:
    return None if seen.output else "the reply is empty"


def in_output(sought: Substring | Pattern, wanted: bool, seen: Observed) -> str | None:
    return _in_texts(sought, wanted, seen, [seen.output], "the reply")


def in_any_reply(sought: Substring | Pattern, wanted: bool, seen: Observed) -> str | None:
    if not seen.replies:
        return "there is no reply"
    return _in_texts(sought, wanted, seen, seen.texts, "the replies")


def _in_texts(
    sought: Substring | Pattern, wanted: bool, seen: Observed, texts: list[str], where: str
) -> str | None:
    if sought.is_in_any(texts) != wanted:
        return f"it is {'not ' * wanted}in {where}"
    if not wanted:
        seen.refuse_redacted(texts)
    return None


def file_exists(glob: Pattern, wanted: bool, seen: Observed) -> str | None:
    files = seen.files(glob)
    if bool(files) == wanted:
        return None
    return f"there is {files[0].name}" if files else "there is no such file"


def in_a_file(
    glob: Pattern, sought: Substring | Pattern, wanted: bool, seen: Observed, *, must_exist: bool
) -> str | None:
    files = seen.files(glob)
    if not files and (wanted or must_exist):
        return "there is no such file"
    texts: Iterable[str] = map(file_text, files)
    if isinstance(sought, Pattern):
        texts = (text.replace("\r\n", "\n") for text in texts)
    if sought.is_in_any(texts) == wanted:
        return None
    return f"it is {'not ' * wanted}in {first_few([file.name for file in files], 5)}"


def no_file_changed(seen: Observed) -> str | None:
    if any(result.file_changes is None for result in seen.results):
        raise Undecided("the changes to the files are unknown")
    changes = [change for result in seen.results for change in result.file_changes or ()]
    return ", ".join(f"{each.path} was {each.change}" for each in changes[:5]) or None


def tool_used(name: str, wanted: bool, seen: Observed) -> str | None:
    """A call that failed or was denied is a use too."""
    used = {call.name for call in seen.calls}
    lists = [run.available_tools for run in seen.runs]
    offered = {tool.name for tools in lists for tool in tools or ()}
    if not wanted and None not in lists and name not in {"*", *used, *offered}:
        raise Vacuous("the agent had no such tool")
    return _among(name, wanted, used)


def skill_used(name: str, wanted: bool, seen: Observed) -> str | None:
    if not wanted and name not in {"*", *seen.skills, *(s.name for s in seen.offered_skills)}:
        raise Vacuous("the agent had no such skill")
    return _among(name, wanted, seen.skills)


def _among(name: str, wanted: bool, used: set[str]) -> str | None:
    if (bool(used) if name == "*" else name in used) == wanted:
        return None
    return f"the agent used {', '.join(sorted(used)) or 'none'}"


def triggered(skill: str | None, folder_name: str, wanted: bool, seen: Observed) -> str | None:
    """Whether the skill under test was invoked. If the file's place hides which, the run tells."""
    skill = skill or _skill_under_test(folder_name, seen)
    if wanted:
        return skill_used(skill, True, seen)
    try:
        for result in seen.results:
            result.assert_skill_not_invoked(skill)
    except AssertionError as error:
        return str(error)
    return None


def _skill_under_test(folder_name: str, seen: Observed) -> str:
    names = [skill.name for skill in seen.offered_skills if skill.source != "builtin"]
    if folder_name in names or len(names) == 1:
        return folder_name if folder_name in names else names[0]
    raise Undecided(
        f"the file does not say which skill it tests, and the agent has {len(names)}."
        " Give the agent that skill alone, or keep the file in the skill's `evals` folder"
    )


def at_most(measure: Measure, most: float, seen: Observed) -> str | None:
    if not seen.runs:
        return "no such agent ran"
    if (amount := measure(seen)) is None:
        raise Undecided("the provider does not report it")
    return None if amount <= most else f"it came to {round(amount, 3):,}"


def replies(seen: Observed) -> int:
    return len(seen.replies)


def tokens(seen: Observed) -> int | None:
    if any(result.total_tokens is None for result in seen.results):
        return None
    usages = (usage for run in seen.runs for usage in run.usage)
    return sum((usage.input_tokens or 0) + (usage.output_tokens or 0) for usage in usages)


def seconds(seen: Observed) -> float:
    if any(result.source == "replay" for result in seen.results):
        raise Vacuous("a replay does not take the model's time")
    return sum(run.duration_ms for run in (seen.runs if seen.scope else seen.results)) / 1000


def errors(seen: Observed) -> int:
    return sum(not run.success for run in seen.runs)


def calls_of(tools: Sequence[Pattern], seen: Observed) -> int:
    return sum(not tools or any(tool.is_in(call.name) for tool in tools) for call in seen.calls)
