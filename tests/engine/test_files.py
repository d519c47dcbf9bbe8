import hashlib

from aitest_engine.capture.files import Snapshot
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
    read, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(
        hashlib, "file_digest", lambda f, n: read.append(f.name) or file_digest(f, n)
    )
    snapshot = Snapshot(tmp_path)
    (tmp_path / "7").write_text("bb")
    assert [change.path for change in snapshot.changes()] == ["7"]
    assert read == [str(tmp_path / "7")]
