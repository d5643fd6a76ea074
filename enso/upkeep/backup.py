"""Backing up a home while it runs, and restoring it into an empty one."""

import json
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import apsw
import trio
from attrs import frozen

from enso.core import disk
from enso.core.errors import EnsoError
from enso.core.files import file_behind, read_text, write_atomic
from enso.core.folders import is_inside
from enso.core.locks import locked
from enso.core.times import now
from enso.home.paths import Home
from enso.home.version import version
from enso.operations import Env, needs_consent, operation
from enso.store.failures import DAMAGE, diagnose
from enso.store.schema import migrations
from enso.update.snapshot import copy_database
from enso.upkeep import archive, restored, store
from enso.upkeep.archive import Contents

NOTICE = "This backup holds your tokens, secrets and conversations, unencrypted. Keep it private."

_SCRATCH = ".enso-backup-"
# What belongs to this machine or can be made again. Files that wait to be sent do not.
_LOCAL = r"cache|enso\.log(\.\d+)?|web\.(log|pid)|\.config\.lock|lost\+found"
_LEFT_OUT = re.compile(
    rf"{_LOCAL}|enso\.db(-wal|-shm|-journal)?|{re.escape(archive.CONTENTS)}|jobs/\.concurrency"
    rf"|(.*/)?{re.escape(_SCRATCH)}[^/]*"
    r"|runtime/(?!outbox(/|$)).*|browser/(tooling|state)"
    r"|browser/.*/(Singleton\w+|DevToolsActivePort|(Code |GPU)?Cache)"
)


@frozen
class Create:
    file: str
    force: bool = False


@frozen
class Restore:
    file: str


@frozen
class Archived:
    ok: bool
    file: Path
    home: Path
    entries: int
    bytes: int
    created_at: datetime
    notes: list[str]


@operation(
    "upkeep.backup.create",
    effect=needs_consent("Back up the whole home, secrets included"),
    needs_db=False,
)
async def create(request: Create, env: Env) -> Archived:
    file = Path(request.file)
    env.home.require()
    if file.is_dir() or not file.parent.is_dir():
        raise EnsoError(f"Cannot write {file}.", hint="Name a file in a directory that exists.")
    if os.path.lexists(file) and not request.force:
        raise EnsoError(f"{file} already exists.", hint="Choose another name, or add --force.")
    file = file_behind(file.parent.resolve() / file.name)
    try:
        return await trio.to_thread.run_sync(_back_up, env.home, file)
    except OSError as error:
        if _SCRATCH in str(error.filename):
            error.filename = None
        raise disk.explain(error, file) from None


@operation("upkeep.backup.restore", effect=needs_consent("Restore a backup"), needs_db=False)
async def restore(request: Restore, env: Env) -> Archived:
    root = env.home.root
    present = sorted(os.listdir(root)) if root.exists() else []
    taken = [name for name in present if not re.fullmatch(f"runtime|{_LOCAL}", name)]
    if taken:
        raise EnsoError(
            f"{root} is not empty: it holds {taken[0]}.",
            hint="Set ENSO_HOME to a new directory, or move this one aside and install again.",
        )
    try:
        return await trio.to_thread.run_sync(_restore, env.home, Path(request.file))
    except tarfile.TarError as error:  # It ends in the middle of a file.
        raise EnsoError(f"{request.file} is damaged ({error}).") from None


def _back_up(home: Home, file: Path) -> Archived:
    notes = [NOTICE]
    with _scratch_folder(file.parent) as scratch:
        schema = 0
        entries = list(_walk(home.root, home.root, {file}, notes))
        if home.db.exists():
            schema = _copy_sound_database(home, scratch / "db")
            entries.append((home.db.name, scratch / "db"))
        if schema == 0 and _holds_database(file):
            raise EnsoError(
                f"{file} holds a database, and {home.root} no longer has one.",
                hint="Restore from that file, or save this backup under another name.",
            )
        draft = scratch / "archive"
        draft.touch(0o600)
        with draft.open("wb") as out:
            label = Contents(1, NOTICE, version(), schema, str(home.root), now(), {})
            contents = archive.pack(out, entries, label)
            out.flush()
            os.fsync(out.fileno())
        draft.replace(file)
    return _describe(home, file, contents, notes)


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a folder to work in, after removing those that killed backups have left there.

    A backup holds the lock in its folder for as long as it lives, and takes it before it writes.
    """
    for folder in parent.glob(f"{_SCRATCH}*/"):
        with suppress(OSError):  # It may be another user's, or be going just now.
            if not folder.is_symlink() and {"db", "archive"} & set(os.listdir(folder)):
                with locked(folder / "lock") as is_abandoned:
                    if is_abandoned:
                        shutil.rmtree(folder)
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=parent) as name,
        locked(Path(name, "lock"), wait=True),
    ):
        yield Path(name)


def _holds_database(file: Path) -> bool:
    try:
        return file.is_file() and archive.verify(file).schema > 0
    except (EnsoError, tarfile.TarError):
        return False


def _copy_sound_database(home: Home, copy: Path) -> int:
    """Copy the database, unless it is damaged: that backup might replace the last good one."""
    copy_database(home.db, copy)
    try:
        with closing(apsw.Connection(str(copy))) as db:
            schema = store.schema_version(db)
            damage = store.damage(db)
    except apsw.Error as error:
        if not isinstance(error, (*DAMAGE, apsw.SQLError)):
            cause, fix = diagnose(error, copy)
            raise EnsoError(f"Cannot check enso.db's copy, because {cause}.", hint=fix) from None
        schema = 0
        damage = [str(error)]
    if damage:
        raise EnsoError(f"enso.db is damaged ({damage[0]}).", hint="See: enso doctor")
    return schema


def _walk(root: Path, folder: Path, own: set[Path], notes: list[str]) -> Iterator[tuple[str, Path]]:
    """List files, directories and links. Sockets, pipes and what a link leads to are left out."""
    with suppress(FileNotFoundError):
        for path in sorted(folder.iterdir()):
            if _LEFT_OUT.fullmatch(name := str(path.relative_to(root))) or path in own:
                continue
            if path.is_symlink():
                yield name, path
                if is_inside(path, [root]):
                    continue
                if path.is_dir():
                    notes.append(f"{name} is saved as a link; the directory it leads to is not.")
                elif folder in (root, Home(root).secrets):
                    notes.append(f"{name} is saved as a link; the file it leads to is not.")
            elif not os.access(path, os.R_OK):
                notes.append(f"{name} cannot be read, and is left out.")
            elif path.is_file():
                yield name, path
            elif path.is_dir():
                yield name, path
                yield from _walk(root, path, own, notes)


def _restore(home: Home, file: Path) -> Archived:
    contents = archive.verify(file)
    if contents.schema > max(migrations()):
        raise EnsoError(
            f"{file} was made by Enso {contents.version}, whose database is newer than this one's.",
            hint="Install that version or a later one first.",
        )
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = home.runtime / "restoring"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700, parents=True)
    try:
        archive.unpack(file, draft, contents.home, home.root)
        _move_config(Home(draft), contents.home, home.root)
        _update_database(Home(draft), contents, home.root)
        for path in [*draft.glob("runtime/outbox"), *draft.iterdir()]:
            if path != draft / "runtime":
                path.rename(home.root / path.relative_to(draft))
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    home.cache.mkdir(exist_ok=True)
    home.root.chmod(0o700)
    advice = "Stop any other Enso that uses these bots, check with `enso doctor`, then start it."
    return _describe(home, file, contents, [advice])


def _move_config(draft: Home, old_home: str, new_home: Path) -> None:
    """Point the paths that led into the old home at the new one. The rest stays as typed."""

    def repoint(string: re.Match[str]) -> str:
        value = archive.moved(was := json.loads(string[0]), old_home, new_home)
        if value == was:
            return string[0]
        return json.dumps(value, ensure_ascii=False)

    if draft.config.is_symlink():  # What it leads to is not the restore's to change.
        return
    with suppress(EnsoError, ValueError):  # A broken file is restored as it was.
        text = read_text(draft.config)
        changed = re.sub(r'"(?:\\.|[^"\\])*"', repoint, text)
        if changed != text:
            write_atomic(draft.config, changed, 0o600)


def _update_database(draft: Home, contents: Contents, new_home: Path) -> None:
    if contents.schema:
        with closing(apsw.Connection(str(draft.db))) as db:
            db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)  # One of the owner's may be broken.
            store.move_outbox_files(db, f"{contents.home}/", f"{new_home}/")
            restored.mark(db, contents.created_at)


def _describe(home: Home, file: Path, contents: Contents, notes: list[str]) -> Archived:
    size = file.stat().st_size
    return Archived(True, file, home.root, len(contents.hashes), size, contents.created_at, notes)
