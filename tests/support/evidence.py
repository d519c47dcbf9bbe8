"""Evidence built by hand: plain records to vary, and a report that has every kind of record."""

import json

import aitest_evidence as ev

PNG = b"\x89PNG\r\n\x1a\n\x00\xff"


def _record(struct, **fields):
    return struct(**(dict.fromkeys(struct.__struct_fields__) | fields))


def make_call(name="bank-balance", **fields):
    usual = {
        "arguments": {},
        "result": "12",
        "additional_images": [],
        "completion_received": True,
        "success": True,
        "denied": False,
    }
    return _record(ev.ToolCall, name=name, **(usual | fields))


def make_usage(model="small", **fields):
    usual = {"input_tokens": 10, "output_tokens": 2, "priced": True}
    return _record(ev.UsageInfo, model=model, **(usual | fields))


def make_skills(name="refunds", **fields):
    usual = {
        "description": "Gives money back.",
        "source": "custom",
        "enabled": True,
        "user_invocable": True,
        "path": f"/skills/{name}/SKILL.md",
        "description_sent": True,
    }
    skill = _record(ev.DiscoveredSkill, name=name, **(usual | fields))
    return ev.SkillDiscovery(skills=[skill], warnings=[], errors=[], complete=True)


def make_subagent(result, name="clerk", status="completed"):
    return _record(
        ev.SubagentInvocation, invocation_id="c9", name=name, status=status, result=result
    )


def make_result(*calls, offered=("bank-balance", "skill"), **fields):
    lists = (
        "capture_errors redactions attachments reasoning_traces permissions subagent_invocations "
        "skill_invocations request_audit instruction_files assertions mcp_prompts"
    )
    usual = {name: [] for name in lists.split()} | {
        "source": "live",
        "success": True,
        "stop_reason": "completed",
        "evidence_complete": True,
        "duration_ms": 5.0,
        "model_used": "small",
        "configuration": {"name": "bank", "model": None},
        "turns": [
            ev.Turn(role="user", content="How much?", tool_calls=[]),
            ev.Turn(role="assistant", content="", tool_calls=list(calls)),
            ev.Turn(role="assistant", content="12 euros.", tool_calls=[]),
        ],
        "session_context_count": 0,
        "tool_calls_admitted": len(calls),
        "permission_requested": False,
        "usage": [make_usage()],
        "token_usage": {"prompt": 10, "completion": 2, "total": 12},
        "cost_usd": 0.25,
        "available_tools": [
            ev.ToolInfo(name=name, description="A tool.", input_schema={}, server_name=None)
            for name in offered
        ],
    }
    return _record(ev.EvalResult, **(usual | fields))


def make_entry(name="test_bank", outcome="passed", result=None, **fields):
    result = make_result() if result is None else result
    return ev.TestReport(name=name, outcome=outcome, eval_result=result, **fields)


def make_report(*entries, **options):
    return ev.build_suite_report(entries, "suite", **options)


def make_environment(**fields):
    usual = {"packages": {}, "python": "3.11.0", "platform": "Linux-x86_64", "git_commit": "abc"}
    return _record(ev.Environment, **(usual | fields))


def full_report():
    """One entry, in which every kind of record occurs."""
    shots = make_call(
        image_content=PNG,
        image_media_type="image/png",
        additional_images=[ev.ImageContent(data=PNG[::-1], media_type="image/jpeg")],
    )
    audit = ev.RequestAudit(
        request_id="q1",
        model="small",
        tool_names=["skill"],
        reasoning_effort=None,
        image_details=[None],
        image_count=1,
        instructions_sha256="00",
    )
    result = make_result(
        shots,
        run_id="r1",
        effective_system_prompt="You are a banker. Voilà 完了",
        subagent_invocations=[make_subagent(make_result(make_call("view")))],
        skill_discovery=make_skills(),
        skill_invocations=[ev.SkillInvocation(name="refunds", path=None, turn=1)],
        request_audit=[audit],
        permissions=[
            ev.Permission(kind="write", request={}, call_id="c1", decision="denied", reason="No.")
        ],
        mcp_servers=[ev.McpServerStatus(name="bank", status="connected", error=None)],
        server_requests=[
            ev.ServerRequest(
                kind="roots", server="bank", call_id="c1", params={}, action="accept", answer=[]
            )
        ],
        instruction_files=[ev.InstructionFile(path="AGENTS.md", sha256="00")],
        model_failures=[ev.ModelFailure(model="small", status_code=429, message="Slow down.")],
        file_changes=[ev.FileChange(path="a.txt", change="created", size=1, sha256="00")],
    )
    entry = make_entry(
        outcome="failed",
        result=result,
        failure=ev.Failure(phase="call", file="test_bank.py", line=3),
        properties=[("observed", [1, None])],
    )
    return make_report(entry, environment=make_environment())


def written(report, folder):
    """The report's file, as plain JSON values."""
    ev.generate_json(report, folder / "written.json")
    return json.loads((folder / "written.json").read_text(encoding="utf-8"))
