"""The evidence of Copilot runs: its schema, loader and writer."""

from aitest_evidence.build import build_suite_report, merge_reports
from aitest_evidence.codec import decode_entries, encode_entries
from aitest_evidence.environment import describe_environment
from aitest_evidence.errors import EvidenceError
from aitest_evidence.grading import export_grading
from aitest_evidence.journal import Journal, recover_suite_report
from aitest_evidence.json_values import to_json_value
from aitest_evidence.rates import PassRate
from aitest_evidence.reader import load_suite_report
from aitest_evidence.run import (
    ComparisonRole,
    CopilotResult,
    DiscoveredSkill,
    EvalResult,
    FileChange,
    ImageContent,
    InstructionFile,
    McpServerStatus,
    ModelFailure,
    Permission,
    RequestAudit,
    SkillDiscovery,
    SkillInvocation,
    Source,
    StopReason,
    SubagentInvocation,
    ToolCall,
    ToolInfo,
    Turn,
    UsageInfo,
)
from aitest_evidence.suite import Environment, Failure, SuiteReport, TestReport
from aitest_evidence.text import printable
from aitest_evidence.writer import generate_json

__all__ = [
    "ComparisonRole",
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
    "RequestAudit",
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
    "decode_entries",
    "describe_environment",
    "encode_entries",
    "export_grading",
    "generate_json",
    "load_suite_report",
    "merge_reports",
    "printable",
    "recover_suite_report",
    "to_json_value",
]
