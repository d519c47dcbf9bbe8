import subprocess
import sys

import pytest
from msgspec.structs import replace

import aitest_evidence as ev
from support.evidence import full_report, make_entry, make_result


@pytest.fixture
def journal(tmp_path):
    return ev.Journal(tmp_path / "reports" / "results.journal")


def unfinished(run_id):
    return make_entry(outcome="failed", error="unfinished", result=make_result(run_id=run_id))


def test_a_later_line_replaces_a_run_in_its_place(journal):
    assert not journal.path.exists()
    first, second, third = map(unfinished, "abc")
    passed = [
        replace(e, outcome="passed", error=None, properties=[("n", 1)]) for e in (first, second)
    ]
    for entry in (first, second, third, passed[1]):
        journal.append(entry)
    journal.settle(passed[0])
    report = ev.recover_suite_report(journal.path)
    assert report.tests == [*passed, third]
    assert (report.passed, report.failed, report.complete, report.errors) == (2, 1, False, [])
    assert b"12 euros" not in journal.path.read_bytes().splitlines()[-1]


def test_runs_without_an_id_are_all_kept_and_cannot_be_settled(journal):
    entries = [make_entry(), make_entry(), replace(make_entry(), eval_result=None)]
    for entry in entries:
        journal.append(entry)
    assert ev.recover_suite_report(journal).tests == entries
    with pytest.raises(ev.EvidenceError, match="no `run_id`"):
        journal.settle(entries[0])


def test_a_torn_line_is_reported_and_costs_no_other_run(journal):
    journal.append(unfinished("a"))
    journal.append(unfinished("b"))
    journal.path.write_bytes(journal.path.read_bytes()[:-40])
    assert (
        ev.recover_suite_report(journal).errors[0].startswith("Line 3 of results.journal is torn")
    )
    journal.append(unfinished("c"))
    journal.settle(unfinished("b"))
    report = ev.recover_suite_report(journal)
    assert [entry.eval_result.run_id for entry in report.tests] == ["a", "c"]
    assert "its run b is not in the journal" in report.errors[1]


def test_a_bad_property_costs_no_run(journal):
    entry = make_entry(properties=[("seen", [1, object()])])
    journal.append(entry)
    kept = [("seen", [1, "<not JSON: a object>"])]
    assert ev.recover_suite_report(journal).tests[0].properties == kept
    assert ev.decode_entries(ev.encode_entries([entry]))[0].properties == kept


def test_killed_processes_that_share_a_journal_lose_nothing(journal):
    script = (
        "import sys, aitest_evidence as ev\n"
        "[entry] = ev.decode_entries(sys.stdin.readline())\n"
        "entry.error = 'x' * 100_000\n"
        "for number in range(30):\n"
        "    entry.eval_result.run_id = f'{sys.argv[2]}{number}'\n"
        "    ev.Journal(sys.argv[1]).append(entry)\n"
        "print('done', flush=True)\n"
        "sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", script, journal, n], **pipes) for n in "abc"]
    for writer in writers:
        writer.stdin.write(ev.encode_entries([make_entry()]).encode() + b"\n")
        writer.stdin.flush()
    for writer in writers:
        with writer:
            writer.stdout.readline()
            writer.kill()
    report = ev.recover_suite_report(journal)
    assert (report.total, report.errors) == (90, [])


def test_each_reader_points_to_the_other(journal, tmp_path):
    journal.append(make_entry())
    with pytest.raises(ev.EvidenceError, match="recover_suite_report"):
        ev.load_suite_report(journal.path)
    ev.generate_json(full_report(), tmp_path / "results.json")
    with pytest.raises(ev.EvidenceError, match="load_suite_report"):
        ev.recover_suite_report(tmp_path / "results.json")


def test_carried_entries_must_be_whole():
    text = ev.encode_entries([make_entry()]).replace('"nodeid":null,', "")
    with pytest.raises(ev.EvidenceError, match="nodeid"):
        ev.decode_entries(text)


def test_the_header_has_the_version_and_the_environment(tmp_path):
    environment = full_report().environment
    journal = ev.Journal(tmp_path / "results.journal", environment)
    journal.append(unfinished("a"))
    assert ev.recover_suite_report(journal).environment == environment
    journal.path.write_bytes(journal.path.read_bytes().replace(b'"4.2"', b'"4.9"', 1))
    with pytest.raises(ev.EvidenceError, match=r"schema '4\.9'\. Upgrade"):
        ev.recover_suite_report(journal)
