"""On a full or read-only disk Enso says what is wrong, loses nothing, and can be backed up."""

import shutil
import subprocess
from contextlib import suppress

import pytest

from enso.home.paths import Home
from tests.support.harness import eventually, until

WAIT = "RUN: while [ ! -e go ]; do sleep 0.05; done; echo first"
NOTICE = "because the disk is full. Your messages wait"


class Disk:
    """A small filesystem that holds the home."""

    def __init__(self, path):
        self.path = path

    def fill(self):
        with suppress(OSError):
            (self.path / "filler").write_bytes(bytes(8 << 20))

    def free(self):
        (self.path / "filler").unlink()

    def make_read_only(self):
        subprocess.run(["mount", "-o", "remount,ro,bind", self.path], check=True)


@pytest.fixture
def disk(enso):
    path = enso.user_home / "disk"
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", path], check=True)
    enso.home = Home(shutil.move(enso.home.root, path / "home"))
    enso.environ["ENSO_HOME"] = str(enso.home.root)
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.mark.real
@pytest.mark.parametrize("platform", ["bot", "slack"])
def test_the_disk_fills_during_a_turn(enso, disk, platform, request):
    chat = request.getfixturevalue(platform)

    def replies():
        return [text for text in chat.replies() if "·" not in text]  # Not the status message.

    service = enso.serve()
    until(lambda: "is receiving" in enso.home.log.read_text())
    chat.say(WAIT)
    until(enso.calls)
    enso.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    disk.fill()
    (enso.home.workspace("default") / "go").touch()
    (notice,) = until(replies)
    assert NOTICE in notice
    chat.say("SAY: second")
    until(lambda: "disk is full" in " ".join(enso.json("status")["problems"]))

    disk.free()
    until(lambda: len(replies()) == 3)
    not_kept = "Changes in workspaces/default cannot be undone, since no space left on device."
    assert replies() == [notice, f"first\n\n{not_kept}", "second"]
    assert (service.poll(), enso.json("status")["problems"], len(enso.calls())) == (None, [], 2)


@pytest.mark.real
@pytest.mark.parametrize(
    ("spoil", "cause"), [(Disk.fill, "full"), (Disk.make_read_only, "read-only")]
)
def test_the_advice_is_true_and_a_backup_holds_the_latest_commit(enso, disk, spoil, cause):
    enso.cli("status")
    service = enso.serve()
    enso.cli("table", "exec", "CREATE TABLE kept AS SELECT 'latest' AS word")
    service.kill()
    service.wait()
    assert enso.home.db.with_name("enso.db-wal").stat().st_size > 0
    enso.home.db.with_name("enso.db-shm").unlink()
    spoil(disk)

    for command in (["doctor"], ["chat", "Hi"], ["backup", disk.path / "backup"]):
        done = enso.cli(*command, code=1)
        said = done.stdout + done.stderr
        assert f"because the disk is {cause}" in said
        assert "restore" not in said and "Traceback" not in said

    enso.cli("backup", "backup.tar.gz")
    elsewhere = {"ENSO_HOME": str(enso.user_home / "restored")}
    enso.cli("restore", "backup.tar.gz", env=elsewhere)
    assert enso.json("table", "query", "SELECT * FROM kept", env=elsewhere)["rows"] == [["latest"]]


async def test_a_message_that_cannot_be_stored_is_told_once_and_answered_later(enso, bot):
    async def set_read_only(value):
        await env.db.maintain(lambda db: db.pragma("query_only", value))

    def polls():
        return sum(method == "getUpdates" for method, _ in bot.calls)

    async with enso.running() as env:
        await set_read_only(True)
        bot.say("SAY: hello")
        await eventually(bot.replies)
        seen = polls()
        await eventually(lambda: polls() > seen + 1)  # Telegram has delivered it again.
        await set_read_only(False)
        await eventually(lambda: "hello" in bot.replies())
    notice, _ = bot.replies()
    assert "Your messages wait" in notice
