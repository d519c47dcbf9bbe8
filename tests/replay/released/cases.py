"""The runs that `recording-4.1.json` holds. Between them they have every kind of input."""

from pathlib import Path

from aitest_engine.testing import call, say
from support.probe_server import probe
from support.runs import agent_named, scripted, shell, task, write_skill


def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def cases(folder: Path):
    skill = write_skill(folder / "skills", "refunds")
    files = {
        "template/AGENTS.md": "Be brief.",
        "plugin/plugin.json": '{"name": "ledger"}',
        "plugin/agents/auditor.agent.md": "---\ndescription: Audits.\ntools: [view]\n---\nAudit.",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    small = {"instructions": "Help.", "system_message_mode": "replace"}
    return {
        "tools": scripted(
            [call("double", number=2), call("p-echo", value="hi"), call("p-shots")],
            say("Next.", call("p-structured"), call("p-fail"), reasoning="Hm."),
            shell("pwd; echo a > a; exit 3"),
            tools=[double],
            mcp_servers={"p": probe()},
            allowed_tools=["double", "mcp:*", "bash"],
            **small,
        ),
        "skills and agents": scripted(
            call("skill", skill="refunds"),
            task("clerk"),
            subagents={"clerk": [say("Counted.")]},
            custom_agents=[agent_named("clerk")],
            skill_directories=[skill],
            plugin_directories=[folder / "plugin"],
            workspace_template=folder / "template",
            allowed_tools=["skill", "task"],
        ),
    }
