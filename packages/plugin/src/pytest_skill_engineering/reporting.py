"""Reading and writing evidence. This imports neither pytest nor the engine."""

from aitest_evidence import (
    SuiteReport,
    TestReport,
    build_suite_report,
    generate_json,
    load_suite_report,
)

__all__ = ["SuiteReport", "TestReport", "build_suite_report", "generate_json", "load_suite_report"]
