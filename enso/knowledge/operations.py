"""Reading and changing notes.

Each call looks at the files afresh, so the service keeps no note in memory.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import trio
from attrs import frozen

from enso.core.errors import EnsoError, check_size
from enso.core.files import sha256
from enso.core.findings import Report
from enso.core.locks import waiting_for
from enso.history.vault import Vault
from enso.knowledge import edit
from enso.knowledge.audit import audit, audit_note, audit_symlinks
from enso.knowledge.importing import Imported, import_files
from enso.knowledge.library import Library
from enso.knowledge.model import File, decode_note, shown_path
from enso.knowledge.move import Moved, move_file, move_folder
from enso.knowledge.roots import SHARED, clean_path, root_name
from enso.knowledge.search import search
from enso.knowledge.versions import Earlier, earlier_versions, first_new_part, keeping, too_large
from enso.operations import ROUTINE, Change, Env, operation, path_changes

T = TypeVar("T")
MAX_NAMED = 5


@frozen(kw_only=True)
class Scoped:
    """Limits a request to one root."""

    workspace: str | None = None
    shared: bool = False


@frozen
class List(Scoped):
    folder: str = ""


@frozen
class Search(Scoped):
    query: str
    limit: int = 20


@frozen
class Show(Scoped):
    ref: str


@frozen
class Restore(Show):
    version: int


@frozen
class Create(Scoped):
    path: str
    text: str = ""


@frozen
class UpdateNote(Scoped):
    ref: str
    text: str
    expected_hash: str | None = None
    append: bool = False


@frozen
class Move(Scoped):
    source: str
    destination: str


@frozen
class Import(Scoped):
    source: str
    into: str = ""


@frozen
class Entry:
    ref: str
    root: str
    path: str
    title: str
    modified: datetime
    excerpt: str = ""


@frozen
class Note:
    ref: str
    root: str
    path: str
    title: str
    modified: datetime
    file: Path
    hash: str
    fields: dict[str, Any]
    text: str
    links: list[str]
    backlinks: list[str]


@frozen
class Saved:
    ref: str
    file: Path
    hash: str
    warnings: list[str]


@frozen
class Unreadable:
    """Emitted for a note that a list or a search could know only by its path."""

    problem: str


@operation("knowledge.list", effect=ROUTINE, needs_db=False, for_guests=True)
async def list_notes(request: List, env: Env) -> list[Entry]:
    def work(library: Library) -> tuple[list[Entry], list[File]]:
        named, folder = library.split(request.folder)
        folder = clean_path(folder) if folder else ""
        roots = [named] if named else _roots_in_reach(request, library, env)
        notes = [file for root in roots for file in library.below(root, folder) if file.is_note]
        return [_entry(note) for note in notes], notes

    entries, notes = await _with_library(env, work)
    await _name_unreadable(notes, env)
    return entries


@operation("knowledge.search", effect=ROUTINE, needs_db=False, for_guests=True)
async def search_notes(request: Search, env: Env) -> list[Entry]:
    def work(library: Library) -> tuple[list[Entry], list[File]]:
        roots = _roots_in_reach(request, library, env)
        notes = [note for note in library.notes if note.root.name in roots]
        hits = search(notes, request.query, request.limit)
        return [_entry(hit.file, hit.excerpt) for hit in hits], notes

    entries, notes = await _with_library(env, work)
    await _name_unreadable(notes, env)
    return entries


async def _name_unreadable(notes: list[File], env: Env) -> None:
    problems = [note.problem for note in notes if note.problem]
    for problem in problems[:MAX_NAMED]:
        await env.emit(Unreadable(problem))
    if len(problems) > MAX_NAMED:
        await env.emit(Unreadable("More notes are unreadable. See them all: enso knowledge audit"))


@operation("knowledge.show", effect=ROUTINE, needs_db=False, for_guests=True)
async def show(request: Show, env: Env) -> Note:
    def work(library: Library) -> Note:
        return _describe(library, library.find(request.ref, _roots_in_reach(request, library, env)))

    return await _with_library(env, work)


@operation("knowledge.create", effect=ROUTINE, for_guests=True)
async def create(request: Create, env: Env) -> Saved:
    check_size("The note", len(request.text.encode()))
    async with _writing(env) as library:
        named, path = library.split(request.path)
        root = library.root(named or _root_to_write(request, env))
        async with keeping(env, [(root, first_new_part(root, edit.note_path(path)))]):
            note = await trio.to_thread.run_sync(edit.create, library, root, path, request.text)
        return await trio.to_thread.run_sync(_saved, env, note)


@operation("knowledge.update", effect=ROUTINE, for_guests=True)
async def update(request: UpdateNote, env: Env) -> Saved:
    check_size("The text", len(request.text.encode()))
    async with _writing(env) as library:
        note = library.find(request.ref, _roots_in_reach(request, library, env))
        change = partial(edit.update, note, request.text, request.expected_hash)
        async with keeping(env, [(note.root, note.path)]):
            await trio.to_thread.run_sync(partial(change, append=request.append))
        return await trio.to_thread.run_sync(_saved, env, note)


@operation("knowledge.history", effect=ROUTINE, for_guests=True)
async def history(request: Show, env: Env) -> list[Earlier]:
    _, versions = await _versions_of(request, await _with_library(env, lambda it: it), env)
    return versions


@operation("knowledge.restore", effect=ROUTINE, for_guests=True)
async def restore(request: Restore, env: Env) -> Saved:
    """Make an earlier version the present one, which in turn becomes an earlier version."""
    async with _writing(env) as library:
        note, versions = await _versions_of(request, library, env)
        wanted = next((each for each in versions if each.version == request.version), None)
        content = Vault(env.home).read(wanted.hash) if wanted else None
        if content is None:
            raise EnsoError(
                f"No version {request.version} of {note.ref} is kept.",
                hint=f"See those that are: enso knowledge history '{note.ref}'",
            )
        async with keeping(env, [(note.root, first_new_part(note.root, note.path))]):
            await trio.to_thread.run_sync(edit.restore, note, content)
        return await trio.to_thread.run_sync(_saved, env, note)


async def _versions_of(request: Show, library: Library, env: Env) -> tuple[File, list[Earlier]]:
    """A note that has been deleted is found by its whole path."""
    roots = _roots_in_reach(request, library, env)
    try:
        note = library.find(request.ref, roots)
    except EnsoError:
        named, path = library.split(request.ref)
        for name in [named] if named else roots:
            note = File(library.root(name), edit.note_path(path))
            versions = await env.db.read(earlier_versions, env.home, note.root, note.path)
            if versions:
                return note, versions
        raise
    return note, await env.db.read(earlier_versions, env.home, note.root, note.path)


def _source_of(request: Move, library: Library, env: Env) -> tuple[File, bool]:
    """What is to be moved, and whether that is a folder."""
    named, path = library.split(request.source)
    roots = [named] if named else _roots_in_reach(request, library, env)
    folder = _folder(library, roots, path)
    return folder or library.find(path, roots), folder is not None


async def _move_changes(request: Move, env: Env) -> list[Change]:
    def work(library: Library) -> list[Change]:
        source, _ = _source_of(request, library, env)
        return too_large("Move", source.root.locate(source.path))

    return await _with_library(env, work)


@operation("knowledge.move", effect=_move_changes, for_guests=True)
async def move(request: Move, env: Env) -> Moved:
    async with _writing(env) as library:
        source, is_folder = _source_of(request, library, env)
        to_root, to_path = library.split(request.destination)
        mover = move_folder if is_folder else move_file
        how = (library, source, library.root(to_root or source.root.name), to_path)
        # Links are repaired in any root.
        async with keeping(env, [(root, "") for root in library.roots.values()], is_large=True):
            return await trio.to_thread.run_sync(mover, *how)


async def _import_changes(request: Import, env: Env) -> list[Change]:
    large = await trio.to_thread.run_sync(too_large, "Import", Path(request.source))
    return path_changes(request.source, "read", env) + large


@operation("knowledge.import", effect=_import_changes)
async def import_folder(request: Import, env: Env) -> Imported:
    async with _writing(env) as library:
        named, into = library.split(request.into)
        root = library.root(named or _root_to_write(request, env))
        top = first_new_part(root, clean_path(into)) if into else ""
        async with keeping(env, [(root, top)], is_large=True):
            return await trio.to_thread.run_sync(import_files, Path(request.source), root, into)


@operation("knowledge.audit", effect=ROUTINE, needs_db=False)
async def audit_notes(request: Scoped, env: Env) -> Report:
    def work(library: Library) -> Report:
        only = _chosen(request, env)
        return Report.of([*audit(library, only), *audit_symlinks(env.home, library, only)])

    return await _with_library(env, work)


async def _with_library(env: Env, work: Callable[[Library], T]) -> T:
    env.home.require()
    return await trio.to_thread.run_sync(lambda: work(_scan(env)))


@asynccontextmanager
async def _writing(env: Env) -> AsyncIterator[Library]:
    """A lock file orders writers, as they may be in the service or in several commands."""
    env.home.require()
    async with waiting_for(env.home.runtime / "knowledge.lock"):
        yield await trio.to_thread.run_sync(_scan, env)


def _scan(env: Env) -> Library:
    """All the roots or, for a guest's agent, only its own."""
    if env.guest_workspace:
        return Library.scan(env.home, only=root_name(env.guest_workspace))
    return Library.scan(env.home)


def _root_to_write(request: Scoped, env: Env) -> str:
    chosen = _chosen(request, env)
    if chosen:
        return chosen
    if env.guest_workspace:
        return root_name(env.guest_workspace)
    return SHARED


def _chosen(request: Scoped, env: Env) -> str | None:
    if request.workspace is None:
        return SHARED if request.shared else None
    if request.shared:
        raise EnsoError("Choose either --shared or --workspace.")
    return root_name(env.home.workspace(request.workspace).name)


def _roots_in_reach(request: Scoped, library: Library, env: Env) -> list[str]:
    """Return the roots to look in, the caller's own first."""
    chosen = _chosen(request, env)
    if chosen:
        return [library.root(chosen).name]
    own = root_name(env.caller.get("WORKSPACE") or "")
    return sorted(library.roots, key=lambda name: name != own)


def _folder(library: Library, roots: list[str], path: str) -> File | None:
    """The folder a path names. A note of the same name comes first, unless a slash ends it."""
    folder = clean_path(path)
    for root in roots:
        if library.get(root, f"{folder}.md") and not path.endswith("/"):
            return None
        if library.below(root, folder):
            return File(library.root(root), folder)
    return None


def _entry(note: File, excerpt: str = "") -> Entry:
    path = shown_path(note.path)
    return Entry(note.ref, note.root.name, path, note.title, note.modified, excerpt)


def _describe(library: Library, note: File) -> Note:
    content = note.read() if note.is_note else b""  # One read, so that hash and text agree.
    targets = (library.resolve(link, note) for link in note.links)
    return Note(
        note.ref,
        note.root.name,
        note.path,
        note.title,
        note.modified,
        note.root.locate(note.path),
        sha256(content) if note.is_note else "",
        note.fields,
        decode_note(content, note.ref),
        sorted({found[0].ref for found in targets if len(found) == 1} - {note.ref}),
        [source.ref for source in library.backlinks(note)],
    )


def _saved(env: Env, written: File) -> Saved:
    library = _scan(env)
    note = File(written.root, written.path)
    warnings = [f"{each.area}: {each.message}" for each in audit_note(library, note)]
    return Saved(note.ref, note.root.locate(note.path), sha256(note.read()), warnings)
