import subprocess
from datetime import datetime

import pytest

import aitest_evidence as ev
from support.evidence import (
    make_entry,
    make_environment,
    make_report,
    make_result,
    make_subagent,
    make_usage,
)


def run(run_id, outcome="passed", **fields):
    return make_entry(outcome=outcome, result=make_result(run_id=run_id), **fields)


def test_an_entry_takes_its_defaults_from_the_result():
    entry = run("r1")
    assert (entry.agent_id, entry.eval_name, entry.model) == ("bank", "bank", "small")
    assert (entry.duration_ms, entry.execution_id, entry.properties) == (5.0, "r1", [])
    configuration = {"name": "bank", "model": "asked"}
    side = make_entry(result=make_result(comparison_role="baseline", configuration=configuration))
    assert (side.eval_name, side.model) == ("bank (baseline)", "asked")


def test_properties_are_pairs_or_a_dict():
    assert make_entry(properties={"ab": 1}).properties == [("ab", 1)]
    with pytest.raises(TypeError, match=r"list of \(name, value\) pairs"):
        make_entry(properties=["ab"])


def test_counts_and_totals():
    report = make_report(*map(run, "abcde", ["passed"] * 3 + ["failed", "skipped"]))
    assert (report.total, report.passed, report.failed, report.skipped) == (5, 3, 1, 1)
    assert (report.pass_rate, report.duration_ms) == (75, 25)
    assert (report.total_tokens, report.total_cost_usd) == (60, 1.25)
    assert datetime.fromisoformat(report.timestamp).utcoffset() is not None
    report.tests.append(make_entry(result=make_result(token_usage={}, cost_usd=None)))
    assert (report.total_tokens, report.total_cost_usd) == (None, None)
    assert make_report(run("a", "skipped")).pass_rate is None


def unpriced(priced, **usage):
    return make_result(cost_usd=None, usage=[make_usage("new", priced=priced, **usage)])


@pytest.mark.parametrize(
    ("result", "models"),
    [
        (unpriced(False, input_tokens=None), ["new"]),
        (unpriced(None), ["new"]),
        (unpriced(None, input_tokens=None), []),
        (unpriced(True), []),
        (make_result(source="replay", cost_usd=0.0, usage=[make_usage(priced=False)]), []),
        (
            make_result(cost_usd=None, subagent_invocations=[make_subagent(unpriced(False))]),
            ["new"],
        ),
    ],
)
def test_models_without_pricing(result, models):
    assert make_report(make_entry(result=result)).models_without_pricing == models


def test_pass_rates_have_wilson_intervals_and_keep_their_order():
    flaky = [run(f"f{n}", "passed" if n < 8 else "failed", name="z") for n in range(10)]
    steady = [run(f"s{n}", name="a") for n in range(3)]
    first, second, third = make_report(*flaky, *steady, run("x", "failed")).pass_rates()
    assert first == pytest.approx(("z", 10, 8, 0.8, 0.4902, 0.9433, 0, "small"), abs=1e-4)
    assert second == pytest.approx(("a", 3, 3, 1, 0.4385, 1, 0, "small"), abs=1e-4)
    assert (second.high, third.low) == (1, 0)


def test_pass_rates_count_executions():
    outage = make_result(success=False)
    report = make_report(
        make_entry(outcome="failed", execution_id="attempt", result=outage),
        make_entry(outcome="failed", execution_id="attempt", result=outage),
        make_entry(execution_id="rerun"),
        make_entry(execution_id="rerun", result=outage),
        make_entry(execution_id="skip", outcome="skipped"),
        make_entry(execution_id="replay", result=make_result(source="replay")),
        make_entry("only_skipped", "skipped"),
    )
    assert [(r.executions, r.passes, r.incomplete) for r in report.pass_rates()] == [(2, 1, 1)]


def test_pass_rates_without_ids_join_neighbours():
    rows = [(1, "failed"), (1, "passed"), (1, "passed"), (2, "passed"), (1, "passed")]
    report = make_report(*(make_entry(iteration=n, outcome=outcome) for n, outcome in rows))
    assert [(rate.executions, rate.passes) for rate in report.pass_rates()] == [(4, 3)]


def test_merge_counts_a_run_once_and_prefers_its_final_outcome():
    recovered = make_report(run("a", "failed"), run(None), complete=False, errors=["torn"])
    final = make_report(run("b"), run("a"), run(None))
    final.models_without_pricing = ["new"]
    merged = ev.merge_reports([recovered, final])
    assert merged.tests == [run("a"), run(None), run("b"), run(None)]
    assert (merged.passed, merged.complete, merged.errors) == (4, False, ["torn"])
    assert merged.models_without_pricing == ["new"]
    assert ev.merge_reports([final, recovered]).failed == 0


def test_merge_claims_only_what_all_shards_show():
    def merged(*environments):
        return ev.merge_reports(make_report(environment=each) for each in environments)

    started = make_environment(runtime="1.0")
    assert merged(make_environment(), started).environment == started
    assert merged(started, None).environment is None
    mixed = merged(started, make_environment(git_commit="def"))
    assert (mixed.environment, mixed.complete) == (None, True)
    assert mixed.errors == ["The merged reports tested different commits: abc, def"]
    assert ev.merge_reports([make_report(), make_report(complete=None)]).complete is None
    with pytest.raises(ev.EvidenceError, match="no report to merge"):
        merged()


def test_the_environment_follows_the_repository(tmp_path, monkeypatch):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True)

    def state():
        environment = ev.describe_environment(tmp_path)
        return environment.git_commit, environment.git_dirty

    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert state() == (None, None)
    git("init", "-q")
    assert state() == (None, False)
    git("commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "First")
    commit = git("rev-parse", "HEAD").strip()
    assert state() == (commit, False)
    (tmp_path / "new.txt").touch()
    assert state() == (commit, True)
    environment = ev.describe_environment(tmp_path, runtime="1.2.3")
    assert environment.runtime == "1.2.3"
    assert "aitest-evidence" in environment.packages
