"""The evidence of Copilot runs: its schema, loader and writer."""

from importlib import import_module
from typing import TYPE_CHECKING

from aitest_evidence.errors import EvidenceError
from aitest_evidence.io.building import build_suite_report, merge_reports
from aitest_evidence.io.codec import decode_entries, encode_entries
from aitest_evidence.io.reader import load_suite_report
from aitest_evidence.io.writer import generate_json
from aitest_evidence.json_values import to_json_value
from aitest_evidence.records.entry import Failure, TestReport
from aitest_evidence.records.parts import (
    DiscoveredSkill,
    FileChange,
    ImageContent,
    InstructionFile,
    McpServerStatus,
    ModelFailure,
    Permission,
    Replacement,
    RequestAudit,
    ResultPart,
    ServerRequest,
    SkillDiscovery,
    SkillInvocation,
    ToolCall,
    ToolInfo,
    Turn,
    UsageInfo,
)
from aitest_evidence.records.result import (
    ComparisonRole,
    Confinement,
    CopilotResult,
    EvalResult,
    Source,
    StopReason,
    SubagentInvocation,
)
from aitest_evidence.redaction.routes import redacted
from aitest_evidence.report import Environment, SuiteReport
from aitest_evidence.text import printable

if TYPE_CHECKING:
    from aitest_evidence.changes import CaseChange, ReportChanges, compare_reports
    from aitest_evidence.environment import describe_environment
    from aitest_evidence.io.atif_files import save_atif
    from aitest_evidence.io.journal import Journal, recover_suite_report
    from aitest_evidence.views.atif import to_atif
    from aitest_evidence.views.grading import export_grading
    from aitest_evidence.views.rates import PassRate
else:
    # Loading and writing a file need none of these, so they load on first use.
    _ON_FIRST_USE = {
        "describe_environment": "environment",
        "export_grading": "views.grading",
        "PassRate": "views.rates",
        **dict.fromkeys(("Journal", "recover_suite_report"), "io.journal"),
        "save_atif": "io.atif_files",
        "to_atif": "views.atif",
        **dict.fromkeys(("CaseChange", "ReportChanges", "compare_reports"), "changes"),
    }

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "CaseChange",
    "ComparisonRole",
    "Confinement",
    "CopilotResult",
    "DiscoveredSkill",
    "Environment",
    "EvalResult",
    "EvidenceError",
    "Failure",
    "FileChange",
    "ImageContent",
    "InstructionFile",
    "Journal",
    "McpServerStatus",
    "ModelFailure",
    "PassRate",
    "Permission",
    "Replacement",
    "ReportChanges",
    "RequestAudit",
    "ResultPart",
    "ServerRequest",
    "SkillDiscovery",
    "SkillInvocation",
    "Source",
    "StopReason",
    "SubagentInvocation",
    "SuiteReport",
    "TestReport",
    "ToolCall",
    "ToolInfo",
    "Turn",
    "UsageInfo",
    "build_suite_report",
    "compare_reports",
    "decode_entries",
    "describe_environment",
    "encode_entries",
    "export_grading",
    "generate_json",
    "load_suite_report",
    "merge_reports",
    "printable",
    "recover_suite_report",
    "redacted",
    "save_atif",
    "to_atif",
    "to_json_value",
]
