import pytest

from aitest_engine import Harness, run_copilot
from aitest_engine.errors import RunStopped
from aitest_engine.pricing import load_prices
from aitest_engine.testing import Usage, say
from support.model_server import WIRES, HttpError
from support.runs import agent_named, assert_whole, served, shell, task

PRICES = """[models]
"gpt-4.1" = { input = 1.0, output = 2.0, cache_read = 0.1 }
"small" = { input = 0.1, output = 0.2 }
"""


@pytest.fixture
def priced(tmp_path):
    (tmp_path / "pricing.toml").write_text(PRICES)
    (tmp_path / "below").mkdir()
    return Harness(pricing_root=tmp_path / "below")


@pytest.mark.parametrize("wire", WIRES)
async def test_cached_tokens_are_charged_once(serve, priced, wire):
    server = serve([say("Yes.")], usage=Usage(1000, 100, cache_read_tokens=800))
    result = await run_copilot(served(server, wire), "Hello.", harness=priced)
    assert result.token_usage == {"prompt": 1000, "completion": 100, "total": 1100}
    assert result.cost_usd == 0.00048
    assert result.premium_requests is None


async def test_a_cache_write_without_a_rate_costs_as_input(serve, priced):
    server = serve([say("Yes.")], usage=Usage(1000, 0, cache_write_tokens=600))
    result = await run_copilot(served(server, "anthropic"), "Hello.", harness=priced)
    assert (result.usage[0].cache_write_tokens, result.cost_usd) == (600, 0.001)


@pytest.mark.parametrize("wire", WIRES)
async def test_no_usage_is_null_and_not_zero(serve, priced, wire):
    result = await run_copilot(
        served(serve([say("Yes.")], usage=None), wire), "Hi.", harness=priced
    )
    assert_whole(result)
    (usage,) = result.usage
    assert {usage.input_tokens, usage.output_tokens, usage.cache_read_tokens} == {None}
    assert {result.total_tokens, result.total_output_tokens, result.cost_usd} == {None}


@pytest.mark.parametrize(
    ("answered", "cost"),
    [("gpt-4.1-2025-04-14", 0.0012), ("small", 0.00012), ("gpt-4.1-mini", None)],
)
async def test_the_price_is_that_of_the_model_that_answered(serve, priced, answered, cost):
    result = await run_copilot(served(serve([say("Yes.")], model=answered)), "Hi.", harness=priced)
    assert (result.configuration["model"], result.model_used) == ("gpt-4.1", answered)
    assert result.cost_usd == cost
    assert result.usage[0].priced is (cost is not None)


async def test_a_subagent_is_counted_once_at_its_own_price(serve, priced):
    server = serve([task("clerk"), say("Done.")], subagents={"clerk": [say("Did it.")]})
    agent = served(server, custom_agents=[agent_named("clerk", model="small")])
    result = await run_copilot(agent, "Go.", harness=priced)
    assert [request.model for request in server.requests] == ["gpt-4.1", "small", "gpt-4.1"]
    assert result.total_tokens == 3300
    assert result.cost_usd == 0.00252
    assert result.subagent_invocations[0].result.cost_usd == 0.00012


async def test_the_runtimes_own_retries_are_recorded(serve):
    server = serve([HttpError(429, "Slow down."), say("Yes.")])
    result = await run_copilot(served(server, max_turns=1), "Hello.")
    assert_whole(result)
    assert [(f.status_code, "Slow down." in f.message) for f in result.model_failures] == [
        (429, True)
    ]
    assert result.total_tokens == 1100


async def test_a_compaction_is_counted_and_paid_for(serve):
    def model(request):
        asked = len(server.requests)
        return (
            shell("seq 3000")
            if asked < 6 and "summar" not in request.messages[-1].text
            else say("Summary.")
        )

    server = serve(model, usage=Usage(19000, 10))
    result = await run_copilot(
        served(server, provider=server.provider(max_prompt_tokens=20000)), "Go."
    )
    assert result.compactions
    assert result.total_input_tokens == 19000 * len(server.requests), result.capture_errors


def test_prices_as_windows_saves_them(tmp_path):
    (tmp_path / "pricing.toml").write_bytes(PRICES.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_prices(tmp_path).of("GPT-4.1").output == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[models]\n"a" = { input = -1, output = 1 }', "'a'.*input"),
        ('[models]\n"a" = { input = 1, output = 1, cached = 1 }', "cached"),
        ("[models]\ngpt-4.1 = { input = 1, output = 1 }", "in quotes"),
        ("[model]", r"\[models\]"),
        ("[models", "line 1|end of document"),
    ],
)
def test_broken_prices_name_the_cause(tmp_path, text, cause):
    (tmp_path / "pricing.toml").write_text(text)
    with pytest.raises(RunStopped, match=f"pricing.toml.*({cause})"):
        load_prices(tmp_path)


def test_a_file_without_prices_yet_has_none(tmp_path):
    (tmp_path / "pricing.toml").write_text("# To be filled in.\n")
    assert load_prices(tmp_path).of("gpt-4.1") is None
