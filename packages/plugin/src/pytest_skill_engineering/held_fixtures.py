"""Splits a test's teardown in two, so that it can run again before its wider fixtures go.

pytest has no public way to do either. pytest-rerunfailures uses the same private parts.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import pytest
from _pytest.logging import caplog_records_key
from _pytest.runner import get_reraise_exceptions, runtestprotocol


class HeldFixtures:
    """The wider fixtures of one test."""

    def __init__(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        self._item, self._nextitem = item, nextitem
        self.are_held = False

    @contextmanager
    def held_if(self, is_needed: Callable[[], object]) -> Iterator[None]:
        """Around a teardown. `is_needed` is asked once the test's own fixtures are gone."""
        state = self._item.session._setupstate
        tear_down_for = state.teardown_exact

        def tear_down(nextitem: pytest.Item | None) -> None:
            __tracebackhide__ = True
            self.are_held = True
            tear_down_for(cast("pytest.Item", self._item.parent))
            if not is_needed():
                self.are_held = False
                tear_down_for(nextitem)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(state, "teardown_exact", tear_down)
            yield

    def run_again(self) -> list[pytest.TestReport]:
        """With fresh fixtures of its own. Nothing is reported, or left for a later report."""
        item = self._item
        before = dict(vars(item))
        item.user_properties, item._report_sections = list(item.user_properties), []
        item.own_markers, item.stash = list(item.own_markers), pytest.Stash()
        item.stash._storage.update(before["stash"]._storage)
        if "_request" in before:
            vars(item)["_request"] = False
        if "execution_count" in before:  # Or pytest-rerunfailures would prepare for a rerun.
            vars(item)["execution_count"] = sys.maxsize
        if hasattr(item, "addSubTest"):
            vars(item)["addSubTest"] = partial(_fail_with_subtest, item)
        try:
            with self.held_if(lambda: True):
                return runtestprotocol(item, log=False, nextitem=self._nextitem)
        finally:
            vars(item).clear()
            vars(item).update(before)

    def release(self, teardown: pytest.CallInfo[None]) -> None:
        """Tear down those that the next test does not share, as the rest of `teardown`.

        Other plugins see this as a second teardown, since some of them look for errors in it.
        """
        item = self._item
        item.stash[caplog_records_key] = {}  # A set-up makes it, and each teardown deletes it.
        ends_the_session = get_reraise_exceptions(item.config)

        def tear_down() -> None:
            try:
                item.ihook.pytest_runtest_teardown(item=item, nextitem=self._nextitem)
            except BaseException as error:
                if teardown.excinfo is None or isinstance(error, ends_the_session):
                    raise
                errors = [error, teardown.excinfo.value]
                raise BaseExceptionGroup("errors during test teardown", errors) from None

        rest = pytest.CallInfo.from_call(tear_down, "teardown", ends_the_session)
        teardown.excinfo = rest.excinfo or teardown.excinfo
        teardown.stop, teardown.duration = rest.stop, teardown.duration + rest.duration


def _fail_with_subtest(item: Any, case: object, _subtest: object, error: object) -> None:
    """A subtest of unittest's would report itself, and leave its test passing."""
    if isinstance(error, tuple):
        item.addFailure(case, error)
