"""The comparisons that have a goal. Each runs both sides in turn, on the same runtime and model."""

import json

from bench import HERE, in_turn

from aitest_engine.testing import call, say
from support.model_server import Delay, ModelServer

STEPS = [call("balance"), say("You have 12 euros.")]
EVAL_TESTS = '''
import json, os, pytest
from pytest_skill_engineering.copilot import CopilotEval


@pytest.mark.parametrize("case", range(int(os.environ["CASES"])))
async def test_balance(copilot_eval, tmp_path, record_property, case):
    """The agent looks the balance up."""
    from copilot import define_tool

    @define_tool(description="Gives the balance.")
    def balance():
        return "12 euros"

    extras = {"provider": json.loads(os.environ["PROVIDER"]), "tools": [balance]}
    agent = CopilotEval(
        name="bank", model="gpt-4.1", working_directory=str(tmp_path), extra_config=extras
    )
    result = await copilot_eval(agent, "What is my balance?")
    record_property("verification", {"observed": result.final_response, "passed": True})
    assert result.success, result.error
    assert result.tool_was_called("balance")
'''


def eval_suite(bench, side, server, cases, *options):
    project = bench.project("evals", EVAL_TESTS)
    settings = {"PROVIDER": json.dumps(server.provider()), "CASES": str(cases)}
    return bench.pytest(side, project, *options, **settings)


def one_eval(bench):
    with ModelServer(STEPS) as server:
        provider = json.dumps(server.provider())
        with (
            bench.helper("ours", "one_eval.py", "product", provider) as ours,
            bench.helper("1.0.3", "one_eval.py", "product", provider) as peer,
            bench.helper("ours", "one_eval.py", "sdk", provider) as sdk,
        ):
            ours, peer, sdk = in_turn(15, ours, peer, sdk)
    bench.goal("One eval", ours, sdk, "bare SDK", within=1)
    bench.goal("One eval", ours, peer, "1.0.3", faster=2)


def pytest_without_evals(bench):
    project = bench.project("ordinary", "def test_sum():\n    assert 1 + 1 == 2\n")
    switched_off = bench.pytest("ours", project, "-p", "no:skill_engineering")
    ours, off = in_turn(30, bench.pytest("ours", project), switched_off)
    bench.goal("pytest on one ordinary test", ours, off, "our plugin switched off", within=1.15)


def pytest_with_one_eval(bench):
    importing = bench.project("importing", "def test_import():\n    import copilot\n")
    with ModelServer(STEPS) as server:
        sides = (eval_suite(bench, side, server, 1) for side in ("ours", "1.0.3"))
        ours, peer, sdk = in_turn(15, *sides, bench.pytest("ours", importing))
    bench.goal("pytest on one eval", ours, peer, "1.0.3", faster=1)
    bench.goal("pytest on one eval", ours, sdk, "a test that imports the SDK", within=1.05)


def evidence(bench):
    old, new, scratch = (bench.folder / name for name in ("4.0.json", "4.2.json", "out.json"))
    with ModelServer([*STEPS[:1] * 4, STEPS[1]]) as server:
        eval_suite(bench, "1.0.3", server, 7, f"--aitest-json={old}")()
    report = json.loads(old.read_text(encoding="utf-8"))
    report |= {"tests": report["tests"] * 300, "passed": 2100}
    old.write_text(json.dumps(report, indent=2), encoding="utf-8")

    def measure(side, source, target=scratch):
        script = HERE / "sides/evidence_io.py"
        return [float(n) for n in bench.run([bench.python(side), script, source, target]).split()]

    measure("ours", old, new)
    cases = (("1.0.3", old), ("ours", old), ("ours", new))
    rounds = [[n for case in cases for n in measure(*case)] for _ in range(7)]
    medians = [sorted(column)[len(rounds) // 2] for column in zip(*rounds, strict=True)]
    theirs, from_old, from_new = medians[:3], medians[3:6], medians[6:]
    size = f"2,100 runs ({old.stat().st_size / 1e6:.0f} MB)"
    bench.goal("Importing the reader", from_old[0], theirs[0], "1.0.3", faster=20)
    bench.goal(f"Loading {size}, schema 4.0", from_old[1], theirs[1], "1.0.3", faster=30)
    bench.goal("Loading them, schema 4.2", from_new[1], theirs[1], "1.0.3", faster=30)
    bench.goal("Writing them", from_new[2], theirs[2], "1.0.3", faster=10)


def slow_model(seconds=1):
    return ModelServer([Delay(seconds, step) for step in STEPS])


def workers(bench):
    with slow_model() as server:
        ours = eval_suite(bench, "ours with workers", server, 32, "-n", "8")()
        peer = eval_suite(bench, "1.0.3", server, 32)()
    bench.goal("32 tests at 1 s a reply, with -n 8", ours, peer, "1.0.3", faster=4)


def many_workers(bench):
    tests, count, seconds = 192, 32, 5
    with slow_model(seconds) as server:
        ours = eval_suite(bench, "ours with workers", server, tests, "-n", str(count))()
    ideal = tests / count * len(STEPS) * seconds
    work = f"{tests} tests at {seconds} s a reply, with -n {count}"
    bench.goal(work, ours, ideal, "the ideal", within=1.4)


def replay(bench):
    recording = bench.folder / "recording.json"
    with slow_model() as server:
        live = eval_suite(bench, "ours", server, 32, f"--aitest-json={recording}")()
        asked = len(server.requests)
        (replayed,) = in_turn(
            3, eval_suite(bench, "ours", server, 32, f"--aitest-replay={recording}"), warm_up=0
        )
        assert len(server.requests) == asked
    bench.goal("Replaying 32 tests recorded at 1 s a reply", replayed, live, "live", faster=15)


SECTIONS = {
    "eval": one_eval,
    "idle": pytest_without_evals,
    "start": pytest_with_one_eval,
    "evidence": evidence,
    "workers": workers,
    "many-workers": many_workers,
    "replay": replay,
}
