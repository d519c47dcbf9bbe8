"""Each class is one scenario for the gate, chosen with -k."""

import pytest
from agents import scripted, stuck


@pytest.fixture
def iteration(request):
    return int(request.node.name.rpartition("iter-")[2].rstrip("]"))


class TestFourOfFive:
    @pytest.mark.aitest(iterations=5)
    async def test_flaky(self, copilot_eval, iteration):
        agent = stuck(timeout_s=0.2) if iteration == 3 else scripted()
        assert (await copilot_eval(agent, "Go.")).success

    @pytest.mark.xfail
    async def test_expected(self, copilot_eval):
        await copilot_eval(scripted(), "Go.")
        raise AssertionError

    @pytest.mark.aitest(iterations=3, min_pass_rate=33.3)
    async def test_own_gate(self, ab_run, iteration, subtests):
        await ab_run(scripted(), scripted(), "Go.")
        with subtests.test():
            assert iteration == 1


@pytest.mark.aitest(min_pass_rate=60)
class TestRerun:
    @pytest.mark.flaky(reruns=1)
    async def test_second_time_lucky(self, copilot_eval, request):
        await copilot_eval(scripted(), "Go.")
        assert request.node.execution_count == 2

    def test_ordinary_neighbour(self):
        pass


@pytest.fixture
async def bad_setup(copilot_eval):
    await copilot_eval(scripted(), "Go.")
    raise RuntimeError


@pytest.fixture
def bad_cleanup():
    yield
    raise RuntimeError


class TestNotForgiven:
    async def test_forgiven(self, copilot_eval):
        await copilot_eval(scripted(), "Go.")
        raise AssertionError

    def test_ordinary(self):
        raise AssertionError

    async def test_before_its_run(self, copilot_eval):
        raise AssertionError

    @pytest.mark.aitest_skip_report
    async def test_unsaved(self, copilot_eval):
        await copilot_eval(scripted(), "Go.")
        raise AssertionError

    async def test_setup(self, bad_setup):
        pass

    async def test_cleanup(self, copilot_eval, bad_cleanup):
        await copilot_eval(scripted(), "Go.")

    async def test_body_and_cleanup(self, copilot_eval, bad_cleanup):
        await copilot_eval(scripted(), "Go.")
        raise AssertionError


async def test_bad_property(copilot_eval, record_property):
    await copilot_eval(scripted(), "Go.")
    record_property("ids", {1})
