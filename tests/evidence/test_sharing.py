import aitest_evidence as ev
from aitest_evidence.io.sharing import Sharer
from support.evidence import make_result


def test_shrunk_runs_are_written_as_before(tmp_path):
    def entries():
        prompts = ("Rules é\r\n\nin /a\n", "Rules é\r\n\nin /b", "", None)
        results = [make_result(effective_system_prompt=prompt) for prompt in prompts]
        return [ev.TestReport(name="case", outcome="passed", eval_result=r) for r in results]

    shrunk, sharer = entries(), Sharer()
    for entry in shrunk:
        sharer.shrink(entry.eval_result)
    first, second = (entry.eval_result.available_tools[0] for entry in shrunk[:2])
    assert first is second
    ev.generate_json(ev.build_suite_report(shrunk, "suite"), tmp_path / "results.json")
    assert ev.load_suite_report(tmp_path / "results.json").tests == entries()
