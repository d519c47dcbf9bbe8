"""Test with pytest whether GitHub Copilot can use your MCP servers, tools, skills and agents.

Every public name of `aitest_engine` and `aitest_evidence` is here too. They load on first use,
because each pytest run imports this package, with evals or without.
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` for this would slow the reader's import.

if TYPE_CHECKING:
    from aitest_engine import *  # noqa: F403
    from aitest_evidence import *  # noqa: F403
    from pytest_skill_engineering.fixture_types import *  # noqa: F403
else:
    _SOURCES = ("aitest_evidence", "aitest_engine", f"{__name__}.fixture_types")

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return sorted({each for source in _SOURCES for each in import_module(source).__all__})
        # pytest, and `from . import submodule`, probe for names that must not load anything.
        if not name.startswith(("_", "pytest_")) and not _is_submodule(name):
            for module in map(import_module, _SOURCES):
                if name in module.__all__:
                    return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})

    def _is_submodule(name: str) -> bool:
        from importlib.util import find_spec

        return name.isidentifier() and find_spec(f"{__name__}.{name}") is not None
