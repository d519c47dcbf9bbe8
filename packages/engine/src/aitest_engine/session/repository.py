"""Lets the runtime see that a working directory is in a git repository, and no more than that."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from aitest_engine.runtime.sdk_session import InstructionSource, SdkSession

WITHOUT_FETCHING = {"GIT_NO_LAZY_FETCH": "1"}
"""For the runtime, which asks git for HEAD. Git would fetch a missing one, and for that it would
run whichever program the repository names."""


def with_fetching_as_usual() -> dict[str, str]:
    """Undoes that for the shells and servers that the runtime starts."""
    return {name: os.environ.get(name, "0") for name in WITHOUT_FETCHING}


@dataclass(frozen=True)
class Repository:
    root: Path
    workspace: Path

    @classmethod
    def around(cls, workspace: Path) -> Self | None:
        real = workspace.resolve()
        root = next((each for each in (real, *real.parents) if os.path.exists(each / ".git")), None)
        return cls(root, real) if root else None

    async def keep_out_instructions(
        self, sdk: SdkSession, given: Iterable[Path]
    ) -> list[InstructionSource]:
        """Those above the working directory are not under test. Returns the others."""
        homes = [self.workspace, *given]
        kept, outside = [], []
        for source in await sdk.instructions():
            path = Path(os.path.normpath(self.root / source.path))
            if path.is_relative_to(self.workspace):
                kept.append(replace(source, path=path.relative_to(self.workspace).as_posix()))
            elif any(path.resolve().is_relative_to(home.resolve()) for home in homes):
                kept.append(replace(source, path=str(path)))
            else:
                outside.append(source.id)
        await sdk.disable_instructions(outside)
        return kept
