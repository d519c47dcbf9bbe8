import pytest

from aitest_engine.testing import call
from support.runs import play

LUNA = "gpt-5.6-luna"


async def test_a_tool_that_only_other_models_have_is_no_misspelling():
    (await play(model=LUNA, excluded_tools=["create"])).assert_tool_not_called("create")
    patch = "*** Begin Patch\n*** Add File: note.txt\n+Ready\n*** End Patch"
    with pytest.raises(AssertionError, match="this model's tool for that, 'apply_patch'"):
        (await play(call("apply_patch", patch), model=LUNA)).assert_tool_not_called("create")
