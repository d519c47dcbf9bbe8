"""Each route out of the process is redacted, and the live result is not."""

import copy
import pickle
import subprocess
import sys

import msgspec
import pytest
from msgspec.structs import replace

import aitest_evidence as ev
from aitest_evidence.redaction.index import Secret
from aitest_evidence.redaction.redactor import TextRedactor
from aitest_evidence.redaction.routes import Record
from aitest_evidence.redaction.scan import protect
from aitest_evidence.views.trace import titled_traces
from support.evidence import full_report
from support.made_up import api_key, noise

KNOWN, UNUSED, FOUND = f"told{noise(12, 1)}", f"told{noise(12, 2)}", api_key("routes")
BOTH = f"{KNOWN} {FOUND}"


def planted(value):
    """With both secrets in each free text."""
    if isinstance(value, msgspec.Struct):
        free = "content result error arguments description path name message reason model"
        names = (name for name in value.__struct_fields__ if name in free.split())
        nested = (name for name in value.__struct_fields__ if type(getattr(value, name)) is list)
        return replace(value, **{name: planted(getattr(value, name)) for name in (*names, *nested)})
    if isinstance(value, list):
        return list(map(planted, value))
    if isinstance(value, dict):
        return {BOTH: [BOTH]}
    return BOTH if isinstance(value, str) else value


@pytest.fixture
def result():
    redactor = TextRedactor()
    redactor.keep([Secret("KNOWN", KNOWN), Secret("UNUSED", UNUSED)])
    return protect(planted(full_report().tests[0].eval_result), redactor)


def entry_of(result):
    return ev.TestReport(
        name="case",
        outcome="failed",
        error=BOTH,
        properties={BOTH: {"a": BOTH}},
        eval_result=result,
    )


def records_in(value):
    if isinstance(value, msgspec.Struct):
        yield value
        value = list(msgspec.structs.astuple(value))
    for item in value if isinstance(value, list) else ():
        yield from records_in(item)


def assert_clean(shown):
    assert "[REDACTED:" in str(shown)
    assert KNOWN[:9] not in str(shown)
    assert FOUND[8:16] not in str(shown)


def test_every_route(result, tmp_path):
    entry, before = entry_of(result), copy.deepcopy(result)
    report = ev.build_suite_report([entry], BOTH, errors=[BOTH])
    ev.generate_json(report, tmp_path / "file")
    journal = ev.Journal(tmp_path / "journal")
    journal.append(entry)
    journal.settle(entry)
    with pytest.raises(AssertionError) as failure:
        result.assert_tool_not_called(BOTH)
    for shown in (
        (tmp_path / "file").read_text(encoding="utf-8"),
        journal.path.read_text(encoding="utf-8"),
        ev.encode_entries([entry]),
        report.run_rows(),
        report.tool_call_rows(),
        report.tool_rows(),
        report.usage_rows(),
        entry.brief(),
        ev.export_grading(result, ["No leak"], [False], [result.final_response]),
        failure.value,
        list(titled_traces([result])),
        [repr(record) for record in records_in(report)],
        [list(record.__rich_repr__()) for record in records_in(report)],
    ):
        assert_clean(shown)
    assert result == before
    assert result.final_response == BOTH


def test_each_record_has_the_repr_that_redacts():
    exported = (getattr(ev, name) for name in ev.__all__)
    records = [it for it in exported if isinstance(it, type) and issubclass(it, msgspec.Struct)]
    assert {record.__repr__ for record in records} == {Record.__repr__}


def test_the_places_are_listed(result):
    [kept] = ev.decode_entries(ev.encode_entries([entry_of(result)]))
    assert kept.redactions == ["error", "properties[0][0]", "properties[0][1].a"]
    assert kept.eval_result.redactions == result.redactions
    child = kept.eval_result.subagent_invocations[0].result
    assert child.redactions
    assert {f"subagent_invocations[0].result.{at}" for at in child.redactions} <= {
        *result.redactions
    }
    assert_clean(result.redactions)


@pytest.mark.parametrize(
    "copied",
    [
        copy.copy,
        copy.deepcopy,
        lambda result: replace(result, turns=[], error=BOTH),
        lambda result: replace(result, redactions=[]),
        lambda result: result.subagent_invocations[0].result,
        lambda result: msgspec.convert(msgspec.to_builtins(result), ev.EvalResult),
    ],
)
def test_a_copy_is_redacted_too(result, copied):
    assert_clean(ev.encode_entries([entry_of(copied(result))]))


def test_a_pickle_is_redacted_in_another_process_and_holds_no_other_secret(result):
    pickled = pickle.dumps(result)
    assert UNUSED.encode() not in pickled
    code = (
        "import pickle, sys, aitest_evidence as ev; result = pickle.load(sys.stdin.buffer);"
        "entry = ev.TestReport(name='a', outcome='passed', eval_result=result);"
        "print(ascii([ev.encode_entries([entry]), result.turns]))"
    )
    assert_clean(subprocess.check_output([sys.executable, "-c", code], input=pickled))


def test_live_parts_in_loaded_evidence_are_redacted(result, tmp_path):
    ev.generate_json(full_report(), tmp_path / "file")
    report = ev.load_suite_report(tmp_path / "file")
    report.tests[0].eval_result = result
    report.tests += [replace(report.tests[0], eval_result=None, error=BOTH), entry_of(result)]
    ev.generate_json(report, tmp_path / "file")
    assert_clean((tmp_path / "file").read_text(encoding="utf-8"))


def test_loaded_evidence_is_not_scanned_again(tmp_path):
    ev.generate_json(full_report(), tmp_path / "file")
    code = (
        "import sys, aitest_evidence as ev; report = ev.load_suite_report(sys.argv[1]);"
        "ev.generate_json(report, sys.argv[1]); report.run_rows(); report.tests[0].brief();"
        "ev.encode_entries(report.tests); repr(report);"
        "assert 'aitest_evidence.redaction.scan' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "file"], check=True)


def test_nesting_that_is_too_deep_to_redact_names_the_limits(result):
    def inside(levels, inner):
        for _ in range(levels):
            child = replace(result.subagent_invocations[0], result=inner)
            inner = replace(result, subagent_invocations=[child])
        return inner

    data = KNOWN
    for _ in range(100):
        data = [data]
    innermost = replace(result, subagent_invocations=[], custom_agent_info=data)
    assert KNOWN.encode() not in msgspec.json.encode(ev.redacted(inside(25, innermost)))
    with pytest.raises(ev.EvidenceError, match="within 100 levels and subagents within 25"):
        ev.redacted(inside(200, innermost))
