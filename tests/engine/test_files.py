import hashlib
import os
from math import inf
from pathlib import Path

from aitest_engine.capture.snapshot import Snapshot, Snapshots
from support.runs import assert_whole, play, shell


async def test_created_changed_and_deleted_files(tmp_path):
    work, outside = tmp_path / "work", tmp_path / "outside"
    for folder in (work, outside):
        folder.mkdir()
    for name in ("changed", "deleted", "same"):
        (work / name).write_text("abc")
    (work / "link").symlink_to(outside)
    command = (
        "printf xyz > changed; rm deleted; printf abc > same; mkdir d; printf new > d/é;"
        " mkfifo pipe; ln -s d to-d; touch link/unseen $'bad\\xff'"
    )
    result = await play(shell(command), working_directory=work, writable_paths=[outside])
    assert_whole(result)
    assert (outside / "unseen").exists()

    def digest(text):
        return hashlib.sha256(text).hexdigest()

    assert [(c.path, c.change, c.size, c.sha256) for c in result.file_changes] == [
        ("bad\\udcff", "created", 0, digest(b"")),
        ("changed", "changed", 3, digest(b"xyz")),
        ("d/é", "created", 3, digest(b"new")),
        ("deleted", "deleted", None, None),
        ("pipe", "created", 0, None),
        ("to-d", "created", 1, digest(b"d")),
    ]


def test_in_a_large_tree_only_what_changed_is_read(tmp_path, monkeypatch):
    for number in range(600):
        (tmp_path / str(number)).write_text("a")
    read, path_open = [], Path.open
    monkeypatch.setattr(
        Path, "open", lambda p, *a, **k: read.append(p.name) or path_open(p, *a, **k)
    )
    snapshot = Snapshot(tmp_path, Snapshots())
    (tmp_path / "7").write_text("bb")
    assert [change.path for change in snapshot.changes(inf)] == ["7"]
    assert set(read) == {"7"}


def test_a_new_mode_is_a_change_and_a_shared_directory_is_named(tmp_path):
    (tmp_path / "run.sh").write_text("true")
    others = Snapshots()
    first, second = Snapshot(tmp_path, others), Snapshot(tmp_path, others)
    assert (first.changes(inf), first.gaps) == ([], [])
    (tmp_path / "run.sh").chmod(0o755)
    assert [(each.path, each.change) for each in second.changes(inf)] == [("run.sh", "changed")]
    assert "Another run" in second.gaps[0]


def test_a_huge_file_does_not_hold_the_result_up(tmp_path):
    snapshot = Snapshot(tmp_path, Snapshots())
    (tmp_path / "huge").touch()
    os.truncate(tmp_path / "huge", 2**40)
    (change,) = snapshot.changes(patience_s=1)
    (tmp_path / "huge").unlink()
    assert (change.size, change.sha256) == (2**40, None)
    assert "out of time" in snapshot.gaps[0]
