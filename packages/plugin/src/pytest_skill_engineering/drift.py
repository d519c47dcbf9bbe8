"""Fails a test whose replay drifted. It has then shown nothing, even if its assertions hold."""

from __future__ import annotations

from collections.abc import Callable, Generator

import pytest

from aitest_engine import Execution


class DriftFails:
    def __init__(self, current: Callable[[], Execution]) -> None:
        self._current = current

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        yield
        if drift := self._current().drift():
            pytest.fail(drift, pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None]:
        before = len(self._current().results)
        yield
        if drift := self._current().drift(after=before):
            pytest.fail(drift, pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Drift is not the failure that `xfail` expects, nor a reason to skip."""
        report = yield
        if report.skipped and (drift := self._current().drift()):
            report.outcome, report.longrepr = "failed", drift
            vars(report).pop("wasxfail", None)
        return report
