"""Every root at one moment: which files there are, and where each link leads."""

import posixpath
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

from attrs import define, frozen

from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.home.paths import Home
from enso.knowledge.links import Link, key
from enso.knowledge.model import File, last_name, without_suffix
from enso.knowledge.roots import SHARED, Root, clean_path, find_roots, walk


@frozen
class Folder:
    folders: dict[str, int]  # The name of each subfolder, and how many files lie below it.
    files: list[File]


class Library:
    """A snapshot of every knowledge root. It never changes, so threads may share it."""

    def __init__(self, roots: Iterable[Root], files: Iterable[File]) -> None:
        self.roots = {root.name: root for root in roots}
        self._files = {(file.root.name, file.path): file for file in files}
        self._backlinks: dict[File, list[File]] = {}
        self._by_alias: dict[str, dict[str, list[File]]] = {}  # For each root.

    @classmethod
    def scan(
        cls, home: Home, previous: "Library | None" = None, *, only: str | None = None
    ) -> "Library":
        """List the files. Those unchanged since `previous` keep what was read of them."""
        roots = [root for root in find_roots(home) if only in (None, root.name)]
        known = previous._files if previous else {}
        found = cls(roots, (file for root in roots for file in _scan(root, known)))
        same = previous and previous.roots == found.roots and known == found._files
        if previous and same:
            return previous
        return found

    @cached_property
    def files(self) -> list[File]:
        order = {name: place for place, name in enumerate(self.roots)}
        return sorted(self._files.values(), key=lambda file: (order[file.root.name], file.key))

    @cached_property
    def notes(self) -> list[File]:
        return [file for file in self.files if file.is_note]

    @cached_property
    def linking(self) -> list[File]:
        """The files that can hold links: notes and canvases."""
        return [file for file in self.files if file.can_link]

    def root(self, name: str) -> Root:
        if name not in self.roots:
            raise EnsoError(
                f"There is no knowledge root named {one_line(name, 80)}.",
                hint=f"The roots are: {', '.join(self.roots)}",
            )
        return self.roots[name]

    def get(self, root: str, path: str) -> File | None:
        """Return the file with exactly this path. Only scanned files are known, so no path leads
        out.
        """
        return self._files.get((root, path))

    def below(self, root: str, folder: str) -> list[File]:
        prefix = f"{folder}/" if folder else ""
        return [f for f in self.files if f.root.name == root and f.path.startswith(prefix)]

    def folder(self, root: str, path: str = "") -> Folder:
        listing = Folder({}, [])
        for file in self.below(root, path):
            name, deeper, _ = file.path.removeprefix(f"{path}/").partition("/")
            if deeper:
                listing.folders[name] = listing.folders.get(name, 0) + 1
            else:
                listing.files.append(file)
        return listing

    def split(self, ref: str) -> tuple[str | None, str]:
        """The root that `shared:People/Ada` names, if it names one, and the rest."""
        root, colon, path = ref.partition(":")
        if colon and root in self.roots:
            return (root, path.strip())
        return (None, ref)

    def find(self, ref: str, roots: Iterable[str]) -> File:
        """The one file a person means by a path or a name, in the first of `roots` with any.

        An alias counts only if no file in any of them has that name.
        """
        named, path = self.split(ref)
        path = clean_path(path)
        roots = [named] if named else list(roots)
        by_name = (self._at(root, path) or self._ending(root, path) for root in roots)
        by_alias = (self._aliased(root, path) for root in roots)
        for found in chain(by_name, by_alias):
            match found:
                case [file]:
                    return file
                case [*several] if several:
                    refs = ", ".join(file.ref for file in several[:10])
                    raise EnsoError(f"{path} could be any of: {refs}.", hint="Name one in full.")
        raise EnsoError(f"There is no note {ref}.", hint="Look for it: enso knowledge search WORDS")

    def resolve(self, link: Link, source: File) -> list[File]:
        """Where a link may lead: one file, none if it is broken, several if it is ambiguous."""
        if not link.target:
            return [source]
        return next(filter(None, self._readings(link, source)), [])

    def backlinks(self, file: File) -> list[File]:
        if file not in self._backlinks:
            names = {last_name(name) for name in (file.path, *file.aliases)}
            likely = (note for note in self.linking if names & note.mentions and note is not file)
            self._backlinks[file] = [note for note in likely if self._links_to(note, file, names)]
        return self._backlinks[file]

    def _links_to(self, note: File, file: File, names: set[str]) -> bool:
        likely = (link for link in note.links if last_name(link.target) in names)
        return any(self.resolve(link, note) == [file] for link in likely)

    def _readings(self, link: Link, source: File) -> Iterator[list[File]]:
        """Yield the possible targets of a link, best first. Within one root the order is
        Obsidian's.
        """
        root = source.root.name
        target = link.target
        named, rest = self.split(target)
        if named:
            yield self._at(named, rest) or self._ending(named, rest)
        beside = posixpath.normpath(posixpath.join(source.folder, target))
        if target.startswith(("./", "../")):
            yield self._at(root, beside)
            return
        target = target.lstrip("/")
        for path in (target, beside) if link.wiki else (beside, target):
            yield self._at(root, path)
        yield _nearest(self._ending(root, target), target, source)
        also_shared = link.wiki and root != SHARED
        if also_shared:
            yield self._at(SHARED, target) or self._ending(SHARED, target)
        # Aliases come last, as finding one means reading every note.
        if named:
            yield self._aliased(named, rest)
        yield self._aliased(root, target)
        if also_shared:
            yield self._aliased(SHARED, target)

    def _aliased(self, root: str, name: str) -> list[File]:
        if root not in self._by_alias:
            notes: dict[str, list[File]] = {}
            for note in self.below(root, ""):
                for alias in {key(without_suffix(alias)) for alias in note.aliases}:
                    notes.setdefault(alias, []).append(note)
            self._by_alias[root] = notes
        return self._by_alias[root].get(key(without_suffix(name)), [])

    def _at(self, root: str, path: str) -> list[File]:
        exact = self.get(root, path) or self.get(root, f"{path}.md")
        if exact:
            return [exact]
        wanted = key(without_suffix(path))
        return [file for file in self._named(root, wanted) if file.key == wanted]

    def _ending(self, root: str, path: str) -> list[File]:
        wanted = "/" + key(without_suffix(path))
        return [file for file in self._named(root, wanted) if file.key.endswith(wanted)]

    def _named(self, root: str, wanted: str) -> list[File]:
        return self._by_name.get((root, wanted.rpartition("/")[2]), [])

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], list[File]]:
        names: dict[tuple[str, str], list[File]] = {}
        for file in self.files:
            names.setdefault((file.root.name, file.key.rpartition("/")[2]), []).append(file)
        return names


def _nearest(files: list[File], target: str, source: File) -> list[File]:
    """Narrow down several files whose paths end with `target`, if Obsidian has a rule for it.

    A vault may lie in any folder above the note, and a path from a vault's top comes first. Next
    come the files below the note's own folder.
    """
    if len(files) < 2:
        return files
    own = key(f"{source.folder}/")
    wanted = key(without_suffix(target))
    from_above = [file for file in files if own.startswith(file.key.removesuffix(wanted))]
    if from_above:
        return [min(from_above, key=lambda file: len(file.key))]
    return [file for file in files if file.key.startswith(own)] or files


def _scan(root: Root, known: dict[tuple[str, str], File]) -> Iterator[File]:
    for path, entry in walk(root.path):
        if entry.is_file(follow_symlinks=False):
            try:
                status = entry.stat(follow_symlinks=False)
            except OSError:  # It went away after the listing.
                continue
            stamp = (status.st_mtime_ns, status.st_ctime_ns)
            old = known.get((root.name, path))
            unchanged = old and old.stamp == stamp and old.size == status.st_size
            yield old if old and unchanged else File(root, path, status.st_size, stamp)


@define
class Index:
    """Keeps a library current for a long-lived process, at the cost of one `stat` for each file."""

    home: Home
    _library: Library | None = None
    _scanned: float = 0

    def current(self, max_age: float = 0) -> Library:
        if self._library is None or time.monotonic() - self._scanned >= max_age:
            self._library = Library.scan(self.home, self._library)
            self._scanned = time.monotonic()
        return self._library

    def warm(self) -> None:
        """Read every note now, so that no later search or list of backlinks has to."""
        for note in self.current().notes:
            _ = note.mentions, note.folded
