import resource
import subprocess

import pytest

from enso.core.errors import EnsoError
from enso.knowledge.applying import apply_move


def snapshot(root):
    files = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*.md")}
    return files, sorted(root.rglob("*"))


def test_a_move_without_room_for_every_repair_changes_nothing(enso, notes):
    root = notes(
        {"Old.md": "[a](A.md)", "A.md": "[[Old]]", "Long.md": "[[Old]]" + " word" * 400_000}
    )
    before = snapshot(root)
    python, *options = enso.command
    done = subprocess.run(
        # Without -B, Python may cache bytecode that the limit cuts short, which breaks imports.
        [python, "-B", *options, "knowledge", "move", "Old", "Dir/New"],
        env=enso.environ,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "File too large. Nothing was changed." in done.stderr
    assert snapshot(root) == before


def test_when_the_rename_fails_the_repaired_notes_are_put_back(notes):
    root = notes({"Dir/A.md": "a", "B.md": "b", "Taken/C.md": "c"})
    before = snapshot(root)
    with pytest.raises(EnsoError, match="Nothing was changed"):
        apply_move(root / "Dir", root / "Taken", {root / "Dir/A.md": b"1", root / "B.md": b"2"})
    assert snapshot(root) == before


async def test_a_move_that_was_cut_short_is_finished_by_running_it_again(enso, notes):
    root = notes({"Old/A.md": "[b](../B.md)", "B.md": "[[Deep/New/A]]", "C.md": "[[Old/A]]"})
    await enso.call("knowledge.move", source="Old", destination="Deep/New")
    assert (await enso.call("knowledge.audit"))["findings"] == []
    assert list(root.rglob(".move*")) == []
