"""Can Copilot act on a screenshot? Scripted, unless EVAL_MODEL names a live model."""

import io
from typing import Literal

import pytest
from PIL import Image, ImageDraw

from aitest_engine.testing import ScriptedModel, call, live_or, say
from pytest_skill_engineering import CopilotEval, ImageContent


class Dashboard:
    """Stands for your application. A real `screenshot` would ask a browser or a device."""

    def __init__(self, down):
        self.down = down
        self.restarted = []

    def screenshot(self) -> ImageContent:
        """Take a screenshot of the status dashboard."""
        image = Image.new("RGB", (320, 200), "white")
        draw = ImageDraw.Draw(image)
        for row, service in enumerate(["api", "mail", "search"]):
            is_up = service != self.down or service in self.restarted
            draw.circle((40, 40 + 60 * row), 18, fill="green" if is_up else "red")
            draw.text((80, 22 + 60 * row), service, fill="black", font_size=28)
        png = io.BytesIO()
        image.save(png, "PNG")
        return ImageContent(data=png.getvalue(), media_type="image/png")

    def restart(self, service: Literal["api", "mail", "search"]) -> str:
        """Restart one service."""
        self.restarted.append(service)
        return f"Restarted {service}."


# The prompt is the same for both, so a model that cannot see has to guess.
@pytest.mark.parametrize("down", ["mail", "search"])
async def test_restarts_the_service_that_is_down(copilot_eval, record_property, down):
    dashboard = Dashboard(down)
    before = dashboard.screenshot()
    script = [call("screenshot"), call("restart", service=down), say(f"I restarted {down}.")]
    agent = CopilotEval(
        name="operator",
        **live_or(ScriptedModel(script)),
        tools=[dashboard.screenshot, dashboard.restart],
        allowed_tools=["screenshot", "restart"],
    )

    result = await copilot_eval(agent, "One service is red on the dashboard. Restart that one.")

    record_property("restarted", dashboard.restarted)
    assert result.success, result.error
    assert result.evidence_complete, result.capture_errors
    assert before in result.tool_images_for("screenshot")
    assert dashboard.restarted == [down]
