import io
import json
import os
import random
import signal
import tarfile
from pathlib import Path

import pytest
import trio

from enso.core.errors import EnsoError
from enso.core.locks import locked
from enso.core.place import Place
from enso.home import bundles
from enso.home.paths import Home
from enso.operations import perform
from enso.outbox import files
from enso.outbox import store as outbox
from enso.update import snapshot
from enso.upkeep import archive
from enso.upkeep.doctor import examine
from enso.wiring import open_env
from tests.support.harness import until


async def restore(file, root):
    return await perform(
        "upkeep.backup.restore", {"file": str(file)}, open_env(Home(root), "command")
    )


@pytest.fixture
async def saved(enso, tmp_path):
    async with enso.offline():
        await enso.call("upkeep.backup.create", file=str(tmp_path / "b.tar.gz"))
    return tmp_path / "b.tar.gz"


async def test_a_running_home_is_restored_at_another_path_and_carries_on(enso, tmp_path):
    old, new, file = enso.home, tmp_path / "new home", enso.home.root / "b.tar.gz"
    (old.secrets / "a.env").write_text("KEY=hunter2hunter2\n")
    (provider := old.root / "claude").symlink_to(enso.user_home / "bin" / "claude")
    (old.knowledge / "link").symlink_to(old.skills)
    (old.knowledge / os.fsdecode(b"caf\xe9.md")).write_text("latin")
    os.mkfifo(old.knowledge / "pipe")
    enso.configure(providers={"claude": {"path": str(provider)}})
    async with enso.running():
        await enso.ask("SAY: before")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(enso.ask, "SAY: during")
            made = await enso.call("upkeep.backup.create", file=str(file))
        with pytest.raises(EnsoError, match="already exists"):
            await enso.call("upkeep.backup.create", file=str(file))
    assert "secrets" in made["notes"][0] and file.stat().st_mode & 0o777 == 0o600

    await restore(file, new)
    enso.home = Home(new)
    assert (new / "secrets/a.env").read_text() == "KEY=hunter2hunter2\n"
    assert (new / "knowledge/link").resolve() == new / "skills"
    assert (new / "knowledge" / os.fsdecode(b"caf\xe9.md")).read_text() == "latin"
    assert (
        json.loads(enso.home.config.read_text())["providers"]["claude"]["path"] == f"{new}/claude"
    )
    assert new.stat().st_mode & 0o777 == 0o700 and not (new / "b.tar.gz").exists()
    assert [f for f in await examine(open_env(enso.home, "command")) if f.level == "error"] == []
    async with enso.running():
        assert await enso.ask("SAY: after") == "after"
    assert enso.calls()[-1]["session"] == enso.calls()[0]["session"]


async def test_a_moved_home_drops_the_sessions_that_are_tied_to_their_directory(enso, tmp_path):
    providers = "SELECT provider FROM _enso_sessions ORDER BY 1"
    async with enso.running():
        await enso.ask("hello")
    for name in ("codex", "grok", "opencode"):
        copy = "SELECT conversation, ?, workspace, id, totals, '' FROM _enso_sessions LIMIT 1"
        enso.sql(f"INSERT INTO _enso_sessions {copy}", name)
    async with enso.running():
        assert len(enso.sql(providers)) == 4
    enso.home = Home(enso.home.root.rename(tmp_path / "moved"))
    async with enso.running():
        assert enso.sql(providers) == [("claude",)]


async def test_a_file_that_waits_to_be_sent_moves_with_the_home(enso, tmp_path):
    (tmp_path / "report.txt").write_text("figures")
    copy = files.keep(enso.home, tmp_path / "report.txt")
    async with enso.offline() as env:
        await env.db.write(outbox.add_sent, Place("telegram", "1"), "", "test", None, copy, None)
        await enso.call("upkeep.backup.create", file=str(tmp_path / "b.tgz"))
    await restore(tmp_path / "b.tgz", tmp_path / "new")
    enso.home = Home(tmp_path / "new")
    [(file,)] = enso.sql("SELECT file FROM _enso_outbox")
    assert Path(file).is_relative_to(enso.home.root) and Path(file).read_text() == "figures"
    assert os.listdir(enso.home.runtime) == ["outbox"]


async def test_damage_anywhere_is_refused_before_anything_is_written(saved, tmp_path):
    whole, dice = saved.read_bytes(), random.Random(7)
    spoiled = [b"", b"hello", whole[: len(whole) // 2], whole[:-1]]
    for at in [len(whole) - 6, *dice.sample(range(10, len(whole) - 9), 12)]:
        spoiled.append(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
    for data in spoiled:
        saved.write_bytes(data)
        with pytest.raises(EnsoError, match="damaged"):
            await restore(saved, tmp_path / "new")
        assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["extra", "../outside", "CLAUDE.md/through", "config.json", None])
async def test_a_repacked_archive_with_a_file_more_or_less_is_refused(saved, tmp_path, name):
    with tarfile.open(saved) as old, tarfile.open(changed := tmp_path / "c.tgz", "w:gz") as new:
        for member in old:
            if name or member.name != "enso.db":
                new.addfile(member, old.extractfile(member) if member.isfile() else None)
        if name:
            new.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(EnsoError, match="damaged"):
        await restore(changed, tmp_path / "new")
    assert not (tmp_path / "new").exists() and not (tmp_path / "outside").exists()


async def test_only_an_empty_home_is_restored_into(enso, saved, tmp_path):
    with pytest.raises(EnsoError, match="not empty"):
        await restore(saved, enso.home.root)
    (tmp_path / "installed/runtime/releases").mkdir(parents=True)
    await restore(saved, tmp_path / "installed")
    assert (tmp_path / "installed/enso.db").exists()
    assert (tmp_path / "installed/runtime/releases").exists()


async def test_a_newer_database_is_not_restored_and_a_damaged_one_is_not_saved(
    enso, saved, tmp_path
):
    env, request = open_env(enso.home, "command"), {"file": str(saved), "force": True}
    enso.sql("PRAGMA user_version = 9999")
    await perform("upkeep.backup.create", request, env)
    with pytest.raises(EnsoError, match="newer"):
        await restore(saved, tmp_path / "new")
    with enso.home.db.open("r+b") as db:
        db.seek(8192)
        db.write(b"\xff" * 8192)
    with pytest.raises(EnsoError, match="damaged"):
        await perform("upkeep.backup.create", request, env)
    assert archive.verify(saved).schema == 9999


async def back_up(enso, file):
    request = {"file": str(file), "force": True}
    return await perform("upkeep.backup.create", request, open_env(enso.home, "command"))


async def test_an_emptied_or_deleted_database_never_replaces_a_good_backup(enso, saved):
    good = saved.read_bytes()
    enso.home.db.write_bytes(b"")
    findings = await examine(open_env(enso.home, "command"), quick=True)
    (finding,) = (each for each in findings if each.level == "error")
    assert "is empty" in finding.message and "enso restore" in finding.fix
    with pytest.raises(EnsoError, match="is empty"):
        await back_up(enso, saved)
    with pytest.raises(EnsoError, match="is empty"):  # Or the next backup would find a sound one.
        async with enso.offline():
            pass
    enso.home.db.unlink()
    with pytest.raises(EnsoError, match="no longer has one"):
        await back_up(enso, saved)
    assert saved.read_bytes() == good


async def test_a_killed_backups_debris_goes_and_a_running_ones_stays(enso, saved, tmp_path):
    with (enso.home.knowledge / "large").open("wb") as large:
        large.truncate(64 << 20)
    killed = enso.spawn("backup", saved, "--force")
    until(lambda: list(tmp_path.glob(".enso-backup-*/archive")))
    killed.kill()
    assert killed.wait() == -signal.SIGKILL
    (enso.home.knowledge / "large").unlink()
    busy = tmp_path / ".enso-backup-busy"
    with locked(busy / "lock"):
        (busy / "archive").touch()
        await back_up(enso, saved)
    assert list(tmp_path.glob(".enso-backup-*")) == [busy]


async def test_links_survive_a_change_of_config_a_rollback_and_a_backup(enso, saved, tmp_path):
    dotfiles = tmp_path / "dotfiles"
    dotfiles.mkdir()
    for path in (enso.home.config, enso.home.db):
        path.symlink_to(path.rename(dotfiles / path.name))
    before = enso.home.config.read_text()
    snapshot.take(enso.home, tmp_path / "snapshot")

    source = open_env(enso.home, "command").source
    await source.edit(lambda config: config.update(timezone="Asia/Tokyo"))
    assert "Asia/Tokyo" in (dotfiles / "config.json").read_text()
    snapshot.put_back(enso.home, tmp_path / "snapshot", tmp_path / "failed")
    assert (dotfiles / "config.json").read_text() == before

    latest = tmp_path / "latest"
    latest.symlink_to(saved)
    made = await back_up(enso, latest)
    assert made.file == saved
    assert "config.json is saved as a link; the file it leads to is not." in made.notes
    assert all(path.is_symlink() for path in (enso.home.config, enso.home.db, latest))


COPIED = ["--permission-mode", "acceptEdits", "--allowedTools=Bash(enso:*),mcp__enso"]


def claudes_args(home):
    return json.loads(home.config.read_text())["providers"]["claude"].get("args")


def make_earlier_format(enso):
    enso.configure(providers={"claude": {"args": [*COPIED, "--mine"]}})
    hashes = bundles.recorded_hashes(enso.home)
    del hashes[bundles.FORMAT_KEY]
    enso.home.bundles.write_text(json.dumps(hashes))


def test_a_rollback_undoes_the_migration_of_config_and_the_next_update_repeats_it(enso, tmp_path):
    make_earlier_format(enso)
    before = enso.home.config.read_bytes()
    snapshot.take(enso.home, tmp_path / "snapshot")
    for _ in range(2):
        open_env(enso.home, "command")
        assert claudes_args(enso.home) == ["--mine"]
        snapshot.put_back(enso.home, tmp_path / "snapshot", tmp_path / "failed")
        assert enso.home.config.read_bytes() == before


@pytest.mark.parametrize("is_old", [True, False])
async def test_a_restored_config_is_migrated_only_if_the_backup_is_old(enso, tmp_path, is_old):
    env = open_env(enso.home, "command")
    enso.configure(providers={"claude": {"args": [*COPIED, "--mine"]}})
    if is_old:
        make_earlier_format(enso)
    dotfile = enso.home.config.rename(tmp_path / "dotfile")
    enso.home.config.symlink_to(dotfile)
    await perform("upkeep.backup.create", {"file": str(tmp_path / "b.tgz")}, env)

    away = dotfile.rename(tmp_path / "not yet on this machine")
    await restore(tmp_path / "b.tgz", tmp_path / "new")
    new = Home(tmp_path / "new")
    open_env(new, "command")
    away.rename(dotfile)
    open_env(new, "command")
    assert claudes_args(new) == (["--mine"] if is_old else [*COPIED, "--mine"])
