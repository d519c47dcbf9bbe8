"""A scripted stand-in for the model. The runtime, the tools and the guards stay real."""

from aitest_engine.wire.messages import ModelRequest, Usage
from aitest_engine.wire.script import ScriptedModel
from aitest_engine.wire.steps import Step, call, say

__all__ = ["ModelRequest", "ScriptedModel", "Step", "Usage", "call", "say"]
