"""Run cases concurrently without pytest, check them, and save the evidence."""

import argparse
import asyncio
import io
import os
import sys
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image, ImageDraw
from tqdm import tqdm

from aitest_engine import CopilotEval, run_many, runtime_version
from aitest_engine.testing import ScriptedModel, Step, Usage, call, say
from aitest_evidence import (
    EvalResult,
    ImageContent,
    Journal,
    SuiteReport,
    TestReport,
    build_suite_report,
    describe_environment,
    generate_json,
)

MODEL = os.environ.get("EVAL_MODEL") or None

# Each case's prompt, and the colour that the lamp must have afterwards.
CASES = {
    "named": ("Turn the lamp green.", "green"),
    "described": ("Give the lamp the colour of a ripe tomato, and take a photo of it.", "red"),
    "fallback": ("Turn the lamp purple. If it cannot do that, turn it blue.", "blue"),
}


@dataclass(eq=False)
class Lamp:
    """The thing under test. Runs overlap, so each has a lamp of its own."""

    colour: str = "white"

    def set_colour(self, colour: str) -> str:
        """Set the lamp's colour, by its name in lower case."""
        if colour not in ("white", "red", "green", "blue"):
            raise ValueError(f"The lamp cannot show {colour}.")
        self.colour = colour
        return f"The lamp is {colour}."

    def photo(self) -> ImageContent:
        """Take a photo of the lamp."""
        image, png = Image.new("RGB", (160, 120), "black"), io.BytesIO()
        ImageDraw.Draw(image).circle((80, 60), 40, fill=self.colour)
        image.save(png, "PNG")
        return ImageContent(data=png.getvalue(), media_type="image/png")


def script(case: str, iteration: int) -> list[Step]:
    """Plays the model. Its lapses and token counts are made up, to give the notebook some data."""
    calls = [call("set_colour", colour=CASES[case][1])]
    if case == "described":
        calls.append(call("photo"))
    if case == "fallback":
        gives_up = iteration % 2 == 0
        calls = [call("set_colour", colour="purple"), *([] if gives_up else calls)]
    usage = Usage(900, 30)
    return [*(say(None, each, usage=usage) for each in calls), say("Done.", usage=usage)]


@dataclass
class Trial:
    """One repetition of one case."""

    case: str
    iteration: int
    lamp: Lamp = field(default_factory=Lamp)

    def agent(self) -> CopilotEval:
        return CopilotEval(
            name="lamp",
            model=MODEL,
            provider=None if MODEL else ScriptedModel(script(self.case, self.iteration)),
            tools=[self.lamp.set_colour, self.lamp.photo],
            allowed_tools=["set_colour", "photo"],
        )

    def check(self, result: EvalResult) -> TestReport:
        expected, observed = CASES[self.case][1], self.lamp.colour
        error = result.error or "; ".join(result.capture_errors) or None
        if error is None and observed != expected:
            error = f"The lamp is {observed}, and should be {expected}."
        return TestReport(
            name=self.case,
            iteration=self.iteration,
            outcome="failed" if error else "passed",
            error=error,
            properties=[("expected", expected), ("observed", observed)],
            eval_result=result,
        )


async def run_suite(path: Path, repeat: int) -> SuiteReport:
    trials = [Trial(case, iteration) for case in CASES for iteration in range(1, repeat + 1)]
    entries: dict[int, TestReport] = {}
    # If this process dies, recover_suite_report reads the finished runs from the journal.
    journal = Journal(path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.journal"))

    with tqdm(total=len(trials), unit="run") as bar:

        def finished(index: int, result: EvalResult) -> None:
            entries[index] = trials[index].check(result)
            journal.append(entries[index])
            bar.update()

        runs = [(trial.agent(), CASES[trial.case][0]) for trial in trials]
        await run_many(runs, concurrency=4, on_progress=finished)

    report = build_suite_report(
        [entries[index] for index in range(len(trials))],
        "lamp",
        environment=describe_environment(".", runtime=runtime_version()),
    )
    generate_json(report, path)
    journal.path.unlink()
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("aitest-reports/lamp.json"))
    parser.add_argument("--repeat", type=int, default=5, help="runs of each case")
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be 1 or more")

    report = asyncio.run(run_suite(arguments.json, arguments.repeat))

    print(f"Model: {MODEL or 'scripted, which tests the wiring and not a model'}")
    for rate in report.pass_rates():
        print(f"{rate.passes}/{rate.executions}  {rate.name}")
    print(f"Evidence: {arguments.json}")
    if 100 * report.passed < 80 * report.total:
        sys.exit("Fewer than 80% of the runs passed.")


if __name__ == "__main__":
    main()
