"""Moving a note, an attachment or a folder so that every link still leads where it led."""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from attrs import frozen

from enso.core.errors import EnsoError, check_size
from enso.knowledge.applying import apply_move
from enso.knowledge.canvas import cards, is_canvas
from enso.knowledge.edit import free_path, note_path
from enso.knowledge.library import Library
from enso.knowledge.links import Link, find_links, key
from enso.knowledge.model import MAX_NOTE, File, is_note, without_suffix
from enso.knowledge.roots import Root, clean_path


@frozen
class Moved:
    source: str
    destination: str
    files: int
    repaired: list[str]
    unread: list[str]  # Notes that are too large or not UTF-8, whose links may be left stale.


def move_file(library: Library, file: File, root: Root, path: str) -> Moved:
    """`path` is the new name or, if it is empty or ends in a slash, the folder to move into."""
    if not path or path.endswith("/") or library.below(root.name, clean_path(path)):
        path = posixpath.join(path, posixpath.basename(file.path))
    if file.is_note:
        path = note_path(path)
    else:
        path = clean_path(path)
    return _move(library, file, File(root, path), {file: File(root, path, moved_from=file)})


def move_folder(library: Library, folder: File, root: Root, path: str) -> Moved:
    if not path or path.endswith("/"):
        path += posixpath.basename(folder.path)
    target = File(root, clean_path(path))
    if f"{target.ref}/".startswith(f"{folder.ref}/"):
        raise EnsoError(f"{folder.ref} cannot move into itself.")
    files = library.below(folder.root.name, folder.path)
    moves = {}
    for file in files:
        moves[file] = File(root, target.path + file.path.removeprefix(folder.path), moved_from=file)
    return _move(library, folder, target, moves)


def _move(before: Library, source: File, target: File, moves: dict[File, File]) -> Moved:
    """Every repair is worked out before anything is touched, so a refusal changes nothing."""
    origin = source.root.locate(source.path)
    place = target.root.locate(target.path)
    if key(source.ref) != key(target.ref) or not place.exists() or not place.samefile(origin):
        free_path(target.root, target.path)
    _check_names(before, moves)
    after = Library(before.roots.values(), (moves.get(file, file) for file in before.files))
    plan = _Plan(before, after, moves)
    repairs = {}
    unread = []
    for note in before.linking:
        try:
            content = note.read()
        except EnsoError:
            unread.append(note.ref)
            continue
        if not _is_utf8(content):
            unread.append(note.ref)
        repaired = plan.repair(note, content)
        if repaired != content:
            check_size(note.ref, len(repaired), MAX_NOTE)
            repairs[note] = repaired
    apply_move(origin, place, {note.root.locate(note.path): new for note, new in repairs.items()})
    _prune(source)
    refs = [moves.get(note, note).ref for note in repairs]
    return Moved(source.ref, target.ref, len(moves), refs, unread)


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def _check_names(library: Library, moves: dict[File, File]) -> None:
    taken = {(f.root.name, f.key): f for f in library.files if f not in moves}
    for new in moves.values():
        twin = taken.get((new.root.name, new.key))
        if twin:
            raise EnsoError(f"{twin.ref} already exists.", hint="Choose another name.")


def _prune(gone: File) -> None:
    """Remove the folders that the move left empty."""
    folder = gone.folder
    with suppress(OSError):
        while folder:
            os.rmdir(gone.root.path / folder)
            folder = posixpath.dirname(folder)


@frozen
class _Plan:
    before: Library
    after: Library
    moves: dict[File, File]

    def repair(self, note: File, content: bytes) -> bytes:
        """Only the targets of links change. Every other byte, valid UTF-8 or not, stays."""
        text = content.decode(errors="surrogateescape")
        if is_canvas(note.path):
            text = self._repair_canvas(note, text)
        else:
            text = self._repair_markdown(note, text)
        return text.encode(errors="surrogateescape")

    def _repair_markdown(self, note: File, text: str) -> str:
        changes = []
        for link in find_links(text):
            spelling = self._respell(link, note)
            if spelling is not None:
                changes.append((link.start, link.end, link.escaped(spelling)))
        return _spliced(text, changes)

    def _repair_canvas(self, canvas: File, text: str) -> str:
        changes = []
        for card in cards(text):
            if card.is_a_path:
                value = self._new_path(card.value, canvas)
            else:
                value = self._repair_markdown(canvas, card.value)
            if value != card.value:
                changes.append((card.start, card.end, json.dumps(value, ensure_ascii=False)))
        return _spliced(text, changes)

    def _new_path(self, path: str, canvas: File) -> str:
        """A card names its file by the whole path, even where a link could be shorter."""
        link = Link(path)
        found = self.before.resolve(link, canvas)
        if len(found) != 1 or not path:
            return path
        source = self.moves.get(canvas, canvas)
        target = self.moves.get(found[0], found[0])
        if target is found[0] and self.after.resolve(link, source) == [target]:
            return path
        if source.root == target.root:
            return target.path
        return target.ref

    def _respell(self, link: Link, note: File) -> str | None:
        """Return the link's new target, if it needs one.

        It may need one even when neither end moves, if the move makes its name ambiguous.
        """
        found = self.before.resolve(link, note)
        if len(found) != 1 or not link.target:
            return None
        source = self.moves.get(note, note)
        target = self.moves.get(found[0], found[0])
        # Other Markdown readers follow only an exact relative path, so keep one exact.
        goes_stale = not link.wiki and _is_exact(link, note, found[0])
        goes_stale = goes_stale and not _is_exact(link, source, target)
        if not goes_stale and self.after.resolve(link, source) == [target]:
            return None
        for spelling in _spellings(link, source, target):
            new = _read_back(spelling, link)
            if new and self.after.resolve(new, source) == [target]:
                return spelling
        raise EnsoError(
            f"The link {link} in {note.ref} could not be made to reach {target.ref}.",
            hint="Choose a name without any of [ ] # | `.",
        )


def _spliced(text: str, changes: list[tuple[int, int, str]]) -> str:
    """Replace spans of the text, which are given in order."""
    pieces = []
    done = 0
    for start, end, new in changes:
        pieces += [text[done:start], new]
        done = end
    return "".join([*pieces, text[done:]])


def _read_back(spelling: str, like: Link) -> Link | None:
    """Return the link that a new target would make, unless part of it would be read as syntax."""
    if "`" in spelling:  # It could pair up with another one on the same line.
        return None
    written = f"[[{spelling}]]" if like.wiki else f"[]({spelling})"
    for link in find_links(written):
        if written[link.start : link.end] == spelling:
            return link
    return None


def _relative(source: File, target: File) -> str:
    return posixpath.relpath(f"/{target.path}", f"/{source.folder}")


def _is_exact(link: Link, source: File, target: File) -> bool:
    same_root = source.root == target.root
    return same_root and posixpath.normpath(link.target) == _relative(source, target)


def _spellings(link: Link, source: File, target: File) -> Iterator[str]:
    """Ways to write the link, those closest to how it was written first."""
    relative = _relative(source, target)
    paths = [target.path, f"./{relative}".replace("./../", "../", 1), target.ref]
    if not link.wiki:
        paths.insert(0, relative)
    elif link.target.startswith("."):
        paths.insert(0, paths[1])
    elif "/" not in link.target:
        paths.insert(0, posixpath.basename(target.path))
    if source.root != target.root:
        paths = [target.ref]
    for path in paths:
        if not link.wiki:
            yield re.sub(r"[\s\[\]()<>#%|`\\?]", lambda odd: quote(odd[0]), path)
            continue
        if not is_note(link.target):
            yield without_suffix(path)
        yield path
