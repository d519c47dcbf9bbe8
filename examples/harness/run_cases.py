"""Run cases concurrently without pytest, check them, and save the evidence."""

import argparse
import asyncio
import io
import sys
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw
from tqdm import tqdm

from aitest_engine import CopilotEval, Execution, Suite
from aitest_engine.testing import ScriptedModel, Step, Usage, call, live_or, say
from aitest_evidence import (
    ImageContent,
)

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


async def trial(execution: Execution, case: str, iteration: int) -> None:
    """One repetition of one case. If this raises, the execution is saved as failed."""
    (prompt, expected), lamp = CASES[case], Lamp()
    agent = CopilotEval(
        name="lamp",
        **live_or(ScriptedModel(script(case, iteration))),
        tools=[lamp.set_colour, lamp.photo],
        allowed_tools=["set_colour", "photo"],
    )
    result = await execution.run(agent, prompt)
    execution.record_property("expected", expected)
    execution.record_property("observed", lamp.colour)
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert lamp.colour == expected, f"The lamp is {lamp.colour}, and should be {expected}."


async def run_cases(suite: Suite, repeat: int) -> None:
    at_once = asyncio.Semaphore(4)

    async def in_turn(case: str, iteration: int) -> None:
        async with at_once, suite.execution(case, iteration) as execution:
            await trial(execution, case, iteration)
        bar.update()

    with tqdm(total=len(CASES) * repeat, unit="run") as bar:
        await asyncio.gather(*(in_turn(case, n) for case in CASES for n in range(1, repeat + 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path("aitest-reports/lamp.json"))
    parser.add_argument("--repeat", type=int, default=5, help="runs of each case")
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be 1 or more")

    with Suite("lamp", arguments.json, min_pass_rate=80) as suite:
        asyncio.run(run_cases(suite, arguments.repeat))
    print(suite.summary())
    sys.exit(0 if suite.passed else 1)


if __name__ == "__main__":
    main()
