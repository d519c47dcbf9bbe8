"""`Suite`, as a harness without pytest uses it."""

import asyncio

import pytest

from aitest_engine import CopilotEval, Fault, Harness, Suite, run_copilot
from aitest_engine.testing import ScriptedModel, Usage, call, say
from aitest_engine.wire.messages import Reply
from aitest_evidence import EvidenceError, build_suite_report, load_suite_report
from aitest_evidence import TestReport as SavedEntry
from support.evidence import make_result
from support.model_server import Hang, HttpError
from support.runs import assert_whole, scripted, served, shell, until


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out" / "results.json"


async def trial(suite, name, iteration, passes, **settings):
    async with suite.execution(name, iteration, **settings) as execution:
        result = await execution.run(scripted(), "Go.")
        execution.record_property("seen", result.final_response)
        if not passes:
            raise AssertionError("It did not work.")


@pytest.mark.parametrize(("gate", "passed"), [(None, False), (75, True), (76, False)])
async def test_executions_are_saved_in_order_and_gated(path, gate, passed):
    with Suite("lamp", path, min_pass_rate=gate) as suite:
        await asyncio.gather(*(trial(suite, "case", n, n != 2) for n in range(1, 5)))
    report = load_suite_report(path)
    assert [(e.iteration, e.outcome[0]) for e in report.tests] == list(enumerate("pfpp", 1))
    assert report.tests[1].error == "It did not work."
    assert report.tests[1].failure.file == __file__
    assert report.tests[1].properties == [("seen", "Done.")]
    assert (report.complete, list(path.parent.iterdir())) == (True, [path])
    assert suite.passed is passed
    assert ("verdict: passed" in suite.summary()) is passed


async def test_no_gate_forgives_a_failure_without_a_run(path):
    with Suite("lamp", path, min_pass_rate=0) as suite:
        await trial(suite, "good", None, True)
        async with suite.execution("broken"):
            raise KeyError("lamp")
    assert not suite.passed
    assert "broken failed without a run: KeyError: 'lamp'" in suite.summary()
    with Suite("shards", path.with_name("all.json"), min_pass_rate=0) as merged:
        merged.include([load_suite_report(path)])
    assert not merged.passed


async def test_a_cancelled_suite_saves_its_run_in_flight(path, serve):
    server = serve([Hang()])

    async def harness():
        with Suite("lamp", path) as suite:
            async with suite.execution("case") as execution:
                await execution.run(served(server), "Go.")

    running = asyncio.create_task(harness())
    await until(server.hanging.is_set)
    running.cancel()
    await asyncio.wait([running])
    report = load_suite_report(path)
    assert (report.complete, report.tests[0].eval_result.stop_reason) == (False, "interrupted")
    resumed = Suite("lamp", path, resume=path)
    resumed.save()
    assert "the totals include 1 run cut off, which no rate counts" in resumed.summary()


async def test_an_abandoned_run_interrupts_no_other(path, serve):
    left, other = serve([Hang()]), serve([Hang()])
    survivor = asyncio.create_task(run_copilot(served(other), "Go."))
    with Suite("lamp", path) as suite:
        async with suite.execution("case") as execution:
            abandoned = asyncio.create_task(execution.run(served(left), "Go."))
            await until(lambda: left.hanging.is_set() and other.hanging.is_set())
    other.release()
    assert (await abandoned).stop_reason == "interrupted"
    assert_whole(await survivor)


async def test_a_replay_that_drifts_fails_within_any_gate(path, tmp_path):
    async def harness(word, where, **settings):
        def tell() -> str:
            return word

        with Suite("lamp", where, min_pass_rate=0, **settings) as suite:
            async with suite.execution("case") as execution:
                await execution.run(scripted(call("tell"), tools=[tell]), "Go.")
        return suite

    await harness("red", path)
    again, recorded = tmp_path / "again.json", load_suite_report(path)
    assert (await harness("red", again, replay=recorded)).passed
    assert load_suite_report(again).tests[0].eval_result.source == "replay"
    assert "a replay drifted" in (await harness("blue", again, replay=recorded)).summary()


async def test_conversations_and_comparisons(path):
    with Suite("lamp", path) as suite:
        async with suite.execution("case") as execution:
            async with execution.open_session(scripted(say("One."))) as chat:
                await chat.send("First.")
                await chat.send("Second.")
            sides = await execution.compare(scripted(shell("touch a")), scripted(), "Go.")
    assert [side.file_exists("a") for side in sides] == [True, False]
    roles = [entry.eval_result.comparison_role for entry in load_suite_report(path).tests]
    assert (roles, suite.passed) == ([None, None, "baseline", "treatment"], True)


def test_a_path_that_cannot_be_written_is_refused_at_once(tmp_path):
    with pytest.raises(EvidenceError, match="it is a folder"), Suite("lamp", tmp_path):
        pass


async def test_of_two_suites_with_one_path_both_are_kept(path):
    with Suite("first", path) as first:
        await trial(first, "case", None, True)
        with Suite("second", path) as second:
            await trial(second, "case", None, True)
    assert sorted(load_suite_report(each).name for each in path.parent.iterdir()) == [
        "first",
        "second",
    ]


async def test_a_harness_has_models_a_budget_and_resuming(path):
    async def harness(**settings):
        with Suite("lamp", path, resume=path, min_pass_rate=100, **settings) as suite:
            for model in ("one", "two", "three"):
                if not suite.is_finished("case", model=model):
                    async with suite.execution("case", model=model):
                        agent = CopilotEval(
                            provider=ScriptedModel([say("Yes.", usage=Usage(9, 1))])
                        )
                        assert await run_copilot(agent, "Go.")
        return suite

    stopped = await harness(max_tokens=20)
    assert (stopped.passed, load_suite_report(path).total) == (False, 2)
    assert "case[three]" in stopped.summary()
    assert (await harness()).passed
    report = load_suite_report(path)
    assert ([rate.model for rate in report.pass_rates()], report.total_tokens) == (
        ["one", "two", "three"],
        30,
    )


async def test_a_budget_that_cannot_be_measured_fails_the_suite(path):
    with Suite("lamp", path, max_tokens=1000) as suite:
        async with suite.execution("case") as execution:
            await execution.run(
                CopilotEval(provider=ScriptedModel([say("Yes.", usage=None)])), "Go."
            )
    assert not suite.passed
    assert "a provider reported no usage" in suite.summary()


@pytest.mark.parametrize(
    ("step", "line", "objection"),
    [
        (
            Reply(text="Ye", finish_reason="error"),
            "3 outages",
            "the baseline has nothing to compare",
        ),
        (HttpError(402), "3 outages", "the baseline has nothing to compare"),
        (HttpError(404), "3/3 then and 0/3 now", "a regression against the baseline"),
        (HttpError(400), "3/3 then and 0/3 now", "a regression against the baseline"),
    ],
    ids=["broken off", "no quota", "no such model", "bad request"],
)
async def test_no_failure_of_a_provider_passes_a_baseline(path, serve, step, line, objection):
    passed = (
        SavedEntry(name="case", outcome="passed", execution_id=n, eval_result=make_result())
        for n in "123"
    )
    agent = served(serve([step]), client_mode="empty")
    with Suite("lamp", path, min_pass_rate=0, baseline=build_suite_report(passed, "old")) as suite:
        for iteration in (1, 2, 3):
            async with suite.execution("case", iteration) as execution:
                assert await execution.run(agent, "Go.")
    assert line in suite.summary()
    assert (suite.passed, suite.verdict().objections) == (False, [objection])


async def test_a_case_that_ignores_its_model_is_named(path):
    with Suite("lamp", path) as suite:
        for model in ("one", "two"):
            async with suite.execution("case", model=model) as execution:
                await execution.run(scripted(model="one"), "Go.")
    assert [line for line in suite.summary().splitlines() if line.startswith("warning")] == [
        "warning: counted under two, but ran on one: case[two]. Give the agent model=aitest_model."
    ]


async def test_a_pass_whose_fault_met_no_call_is_named(path):
    steps = {"met": [call("view", path=".")], "unmet": []}
    with Suite("lamp", path) as suite:
        for case in steps:
            async with suite.execution(case) as execution:
                await execution.run(scripted(*steps[case], faults=[Fault("view")]), "Go.")
    assert "passed, although no call met its faults: unmet" in suite.summary().splitlines()


async def test_the_verdict_is_true_inside_the_block(path):
    with Suite("lamp", path) as suite:
        async with suite.execution("going"):
            assert suite.verdict().objections == ["executions that have not ended: 1"]
        await trial(suite, "case", None, False)
        assert not suite.passed
        assert suite.summary().splitlines()[-2:] == [
            f"evidence, not yet saved: {path}",
            "verdict: FAILED (failures: 1)",
        ]


async def test_a_baseline_of_other_names_fails(path):
    old = SavedEntry(name="before", outcome="passed", eval_result=make_result())
    with Suite("lamp", path, baseline=build_suite_report([old], "old")) as suite:
        await trial(suite, "renamed", None, True)
    assert suite.verdict().objections == ["the baseline has nothing to compare"]


def test_the_sides_of_a_case_on_two_models_are_told_apart(path):
    def entry(model):
        return SavedEntry(
            name="case",
            outcome="passed",
            model=model,
            execution_id=model,
            properties={"baseline_verification": model == "one"},
            eval_result=make_result(run_id=model, source="live", comparison_role="baseline"),
        )

    with Suite("lamp", path) as suite:
        suite.include([build_suite_report(map(entry, ["one", "two"]), "shard")])
    sides = [line for line in suite.summary().splitlines() if ", baseline" in line]
    assert [side.split()[0] for side in sides] == ["1/1", "0/1"]
    assert "case on one, baseline" in sides[0]
    assert "case on two, baseline" in sides[1]


def test_passes_on_incomplete_evidence_are_named(path):
    def entry(number):
        result = make_result(run_id=str(number), capture_errors=["The agent read the answers."])
        return SavedEntry(name=f"case {number}", outcome="passed", eval_result=result)

    with Suite("lamp", path) as suite:
        suite.include([build_suite_report(map(entry, range(12)), "shard")])
    named = [line for line in suite.summary().splitlines() if "evidence is incomplete" in line]
    assert len(named) == 10
    assert "case 0" in named[0]
    assert "The agent read the answers." in named[0]
    assert "and 2 more cases with capture_errors" in suite.summary()


async def test_every_run_from_another_thread_or_between_executions_is_saved(path):
    def elsewhere():
        asyncio.run(run_copilot(scripted(), "Go."))

    loop = asyncio.get_running_loop()
    with Suite("lamp", path) as suite:
        async with suite.execution("alone"):
            await loop.run_in_executor(None, elsewhere)
        await run_copilot(scripted(), "Go.")
        assert suite.passed
        async with suite.execution("one"), suite.execution("two"):
            await loop.run_in_executor(None, elsewhere)
    report = load_suite_report(path)
    assert [(entry.name, entry.outcome) for entry in report.tests] == [
        ("alone", "passed"),
        *[("(outside any execution)", "skipped")] * 2,
    ]
    assert (suite.passed, "several executions were open" in report.errors[0]) == (False, True)


def costing(tokens):
    return CopilotEval(provider=ScriptedModel([say("Yes.", usage=Usage(tokens - 1, 1))]))


async def test_a_refusal_by_the_budget_is_reported_for_any_call(path):
    with Suite("lamp", path, max_tokens=10) as suite:
        async with suite.execution("case") as execution:
            await execution.run(costing(10), "Go.")
        await run_copilot(costing(10), "Go.", harness=Harness())
    assert suite.verdict().objections == ["the budget was reached"]
    assert load_suite_report(path).complete is False


async def test_a_budget_cuts_off_the_suites_inside_it_and_none_around_it(path, tmp_path):
    async def nested(outer_budget, inner_budget):
        outer = Suite("outer", path, max_tokens=outer_budget)
        with outer, Suite("inner", tmp_path / "inner.json", max_tokens=inner_budget) as inner:
            for name in "ab":
                async with inner.execution(name) as execution:
                    await execution.run(costing(10), "Go.")
        return outer.passed, inner.passed

    assert await nested(10, 100) == (False, False)
    assert await nested(100, 10) == (True, False)


@pytest.mark.parametrize(
    ("steps", "budget", "started"),
    [("hang reply", 9000, 1), ("reply hang reply", 3300, 2), ("reply hang reply", 3301, 3)],
    ids=["nothing to go by", "twice the largest reply", "room for it"],
)
async def test_a_request_without_a_reply_is_not_free(path, serve, steps, budget, started):
    with Suite("lamp", path, max_tokens=budget) as suite:
        for number, step in enumerate(steps.split(), 1):
            server = serve([Hang()] if step == "hang" else [HttpError(429), say("Yes.")])
            async with suite.execution("case", number) as execution:
                run = asyncio.create_task(execution.run(served(server), "Go."))
                await until(lambda: server.hanging.is_set() or run.done())  # noqa: B023
            await run  # The end of the block has broken off the one that hangs.
    assert load_suite_report(path).total == started
    assert suite.passed is (started == 3)


async def test_cases_that_differ_in_an_agents_secret_are_not_pooled_unnoticed(path):
    with Suite("lamp", path) as suite:
        for secret in ("hunter2x9", "other77zz"):
            async with suite.execution(f"case[{secret}]") as execution:
                await execution.run(scripted(secrets=[secret]), "Go.")
    assert not suite.passed
    assert "Several cases are saved as case[[REDACTED:secrets.0]]" in suite.summary()
