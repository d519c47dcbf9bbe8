import os
import sys

import pytest

import aitest_host
from aitest_evidence import EvalResult

pytest_plugins = ["pytester"]

# No test may leave this machine or use its owner's login.
os.environ.update(
    COPILOT_OFFLINE="true", COPILOT_AUTO_UPDATE="false", COPILOT_SKIP_CLI_DOWNLOAD="1"
)
for name in ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"):
    os.environ.pop(name, None)
# Or each pytest that a test starts would compile our packages, and rewrite every plugin, anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def _truth_test_outside_the_packages(result, truth_test=EvalResult.__bool__):
    """Our own `if result` would raise only for a failed run. In tests it raises for any run."""
    caller = sys._getframe(1).f_globals["__name__"]
    if caller.startswith(("aitest_", "pytest_skill_engineering")):
        raise TypeError(f"{caller} tests a result for truth. Write `is not None`.")
    return truth_test(result)


EvalResult.__bool__ = _truth_test_outside_the_packages


@pytest.fixture(scope="session", autouse=True)
def no_suite_of_our_own(request):
    """These tests call the engine to test it, and their runs are no evidence to keep."""
    watch = request.config.pluginmanager.get_plugin("aitest-watch")
    aitest_host.in_this_process.remove(watch)
