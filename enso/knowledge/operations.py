"""Reading and changing notes.

Each call looks at the files afresh, so the service keeps no note in memory.
"""

from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import trio
from attrs import frozen

from enso.core.errors import EnsoError, check_size
from enso.core.files import sha256
from enso.core.findings import Report
from enso.core.locks import locked
from enso.knowledge import edit
from enso.knowledge.audit import audit, audit_note, audit_symlinks
from enso.knowledge.importing import Imported, import_files
from enso.knowledge.library import Library
from enso.knowledge.model import File, decode_note, shown_path
from enso.knowledge.move import Moved, move_file, move_folder
from enso.knowledge.roots import SHARED, clean_path, root_name
from enso.knowledge.search import search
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


@operation("knowledge.create", effect=ROUTINE, needs_db=False, for_guests=True)
async def create(request: Create, env: Env) -> Saved:
    def work(library: Library) -> Saved:
        named, path = library.split(request.path)
        root = library.root(named or _root_to_write(request, env))
        return _saved(env, edit.create(library, root, path, request.text))

    check_size("The note", len(request.text.encode()))
    return await _with_library(env, work, writes=True)


@operation("knowledge.update", effect=ROUTINE, needs_db=False, for_guests=True)
async def update(request: UpdateNote, env: Env) -> Saved:
    def work(library: Library) -> Saved:
        note = library.find(request.ref, _roots_in_reach(request, library, env))
        edit.update(note, request.text, request.expected_hash, append=request.append)
        return _saved(env, note)

    check_size("The text", len(request.text.encode()))
    return await _with_library(env, work, writes=True)


@operation("knowledge.move", effect=ROUTINE, needs_db=False, for_guests=True)
async def move(request: Move, env: Env) -> Moved:
    def work(library: Library) -> Moved:
        named, path = library.split(request.source)
        roots = [named] if named else _roots_in_reach(request, library, env)
        to_root, to_path = library.split(request.destination)
        folder = _folder(library, roots, path)
        source = folder or library.find(path, roots)
        mover = move_folder if folder else move_file
        return mover(library, source, library.root(to_root or source.root.name), to_path)

    return await _with_library(env, work, writes=True)


async def _import_changes(request: Import, env: Env) -> list[Change]:
    return path_changes(request.source, "read", env)


@operation("knowledge.import", effect=_import_changes, needs_db=False)
async def import_folder(request: Import, env: Env) -> Imported:
    def work(library: Library) -> Imported:
        named, into = library.split(request.into)
        root = library.root(named or _root_to_write(request, env))
        return import_files(Path(request.source), root, into)

    return await _with_library(env, work, writes=True)


@operation("knowledge.audit", effect=ROUTINE, needs_db=False)
async def audit_notes(request: Scoped, env: Env) -> Report:
    def work(library: Library) -> Report:
        only = _chosen(request, env)
        return Report.of([*audit(library, only), *audit_symlinks(env.home, library, only)])

    return await _with_library(env, work)


async def _with_library(env: Env, work: Callable[[Library], T], *, writes: bool = False) -> T:
    """A lock file orders writers, as they may be in the service or in several commands."""
    env.home.require()

    def run() -> T:
        with locked(env.home.runtime / "knowledge.lock", wait=True) if writes else nullcontext():
            return work(_scan(env))

    return await trio.to_thread.run_sync(run)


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
