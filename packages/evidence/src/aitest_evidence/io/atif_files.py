"""Writing a trajectory, with the files to which it refers."""

from __future__ import annotations

import os
from pathlib import Path

import msgspec

from aitest_evidence.io.atomic import write_atomically
from aitest_evidence.io.codec import encode
from aitest_evidence.records.result import EvalResult
from aitest_evidence.views.atif import Export


def save_atif(
    result: EvalResult, path: str | os.PathLike[str], *, runtime_version: str | None = None
) -> None:
    """Write `to_atif(result)` to `path`, with its images in the folder `images` beside it.

    Each subagent is in the trajectory, and also in a file of its own, `<stem>.subagent-<n>.json`.
    """
    path = Path(path)
    export = Export(result, runtime_version, path.stem)
    # The trajectory comes last, so that it never refers to a file that is missing.
    for name, content in {**export.files, path.name: export.trajectory}.items():
        data = content if isinstance(content, bytes) else msgspec.json.format(encode(content))
        write_atomically(path.parent / name, [data])
