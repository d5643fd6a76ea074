"""Creating and changing notes. Callers hold the knowledge lock."""

import os
from codecs import BOM_UTF8
from pathlib import Path

from enso.core import frontmatter
from enso.core.errors import EnsoError, check_size
from enso.core.files import sha256, write_atomic
from enso.knowledge.library import Library
from enso.knowledge.links import key
from enso.knowledge.model import MAX_NOTE, File, decode_note, is_note
from enso.knowledge.roots import Root, clean_path

SHORTEST_HASH = 8


def note_path(path: str) -> str:
    return clean_path(path if is_note(path.strip()) else f"{clean_path(path)}.md")


def free_path(root: Root, path: str) -> Path:
    """Return the path for a new file, or raise if something is there or in its folder's place."""
    place = root.locate(path)
    if os.path.lexists(place):
        raise EnsoError(f"{root.name}:{path} already exists.", hint="Choose another name.")
    blocker = next((parent for parent in place.parents if parent.is_file()), None)
    if blocker:
        raise EnsoError(f"{blocker} is a file, so nothing can go below it.")
    return place


def create(library: Library, root: Root, path: str, text: str) -> File:
    note = File(root, note_path(path))
    twin = next((f for f in library.below(root.name, "") if f.key == note.key), None)
    if twin:
        raise EnsoError(f"{twin.ref} already exists.", hint="Change it with: enso knowledge update")
    write_atomic(free_path(root, note.path), _ended(text), follow_link=False)
    return note


def update(note: File, text: str, expected_hash: str | None, *, append: bool) -> None:
    """Replace a note's text or add to it, in the line ends it was saved with."""
    if not note.is_note:
        raise EnsoError(f"{note.ref} is an attachment, not a Markdown note.")
    saved = note.read()
    if expected_hash is not None or not append:
        _check_hash(note, saved, key(expected_hash or "").strip())
    old = decode_note(saved, note.ref)
    new = _ended(text.replace("\r\n", "\n").replace("\r", "\n"))
    if append:
        whole = _ended(old) + new
    else:
        whole = _with_header(old, new)
    if b"\r\n" in saved:
        whole = whole.replace("\n", "\r\n")
    elif saved.count(b"\r") > saved.count(b"\n"):
        whole = whole.replace("\n", "\r")
    _rewrite(note, (BOM_UTF8 if saved.startswith(BOM_UTF8) else b"") + whole.encode())


def restore(note: File, content: bytes) -> None:
    """Give a note, which may have been deleted, an earlier content."""
    if note.root.locate(note.path).is_file():
        _rewrite(note, content)
    else:
        write_atomic(free_path(note.root, note.path), content, follow_link=False)


def _rewrite(note: File, content: bytes) -> None:
    check_size(note.ref, len(content), MAX_NOTE)
    place = note.root.locate(note.path)
    write_atomic(place, content, place.stat().st_mode & 0o777, follow_link=False)


def _check_hash(note: File, saved: bytes, expected: str) -> None:
    hint = f"Read it and its hash, then try again: enso knowledge show '{note.ref}' --json"
    if len(expected) < SHORTEST_HASH:
        raise EnsoError(f"Replacing {note.ref} needs its --expected-hash.", hint=hint)
    if not sha256(saved).startswith(expected):
        raise EnsoError(f"{note.ref} has changed since you read it: the hash differs.", hint=hint)


def _with_header(old: str, new: str) -> str:
    """New text keeps the old frontmatter unless it brings its own. An empty header drops it."""
    header, body = frontmatter.split(new)
    if header is None:
        return _ended(old.removesuffix(frontmatter.split(old)[1])) + new
    return new if header.strip() else body


def _ended(text: str) -> str:
    if not text or text.endswith("\n"):
        return text
    return text + "\n"
