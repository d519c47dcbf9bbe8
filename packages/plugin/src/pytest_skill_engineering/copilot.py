"""What a test needs to describe an agent and run it."""

from aitest_engine import CopilotEval, load_mcp_config, run_copilot
from aitest_evidence import CopilotResult

__all__ = ["CopilotEval", "CopilotResult", "load_mcp_config", "run_copilot"]
