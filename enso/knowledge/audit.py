"""Links that lead nowhere or to several places, and files that Enso cannot use."""

import re
import shlex
from collections.abc import Iterator

from enso.core.findings import Finding
from enso.home.paths import Home
from enso.knowledge.anchors import is_among
from enso.knowledge.library import Library
from enso.knowledge.links import Link
from enso.knowledge.model import File, is_note, shown_path
from enso.knowledge.roots import root_name, walk

_NOT_FOLLOWED = "Replace it with a copy: enso knowledge import PATH"
_SCHEME = re.compile(r"(?i)([a-z][a-z0-9+.-]*):\S")
_MATH_REACH = 2000
_MATH = re.compile(r"\$\$(?>(?:[^$\n]++|\n(?!\n))+)\$\$|(?<![\\$])\$(?=\S)[^$\n]++(?<=\S)\$(?!\d)")


def audit(library: Library, only: str | None = None) -> list[Finding]:
    notes = (note for note in library.linking if only in (None, note.root.name))
    return [finding for note in notes for finding in audit_note(library, note)]


def audit_note(library: Library, note: File) -> Iterator[Finding]:
    if shown_path(note.path) != note.path:
        yield Finding("warning", note.ref, "its name is not UTF-8", "Rename it.")
    if note.problem:
        yield Finding("error", note.ref, note.problem)
    line = 1
    counted = 0
    for link in note.links:
        line = line + note.text.count("\n", counted, link.start)
        counted = link.start
        found = library.resolve(link, note)
        if found or not (_is_for_another_app(link, library) or _is_math(link, note)):
            yield from _judge(link, found, f"{note.ref}:{line}")


def _is_for_another_app(link: Link, library: Library) -> bool:
    """`spotify:track:1` is written like a path in another root, but no root has that name."""
    scheme = _SCHEME.match(link.target)
    if link.wiki or scheme is None or is_note(link.target):
        return False
    return scheme[1] not in library.roots


def _is_math(link: Link, note: File) -> bool:
    """`$f[x](y)$` is no link. Prices can pass for math, so a link that leads somewhere counts."""
    start = max(0, link.start - _MATH_REACH)
    paragraph = max(start, note.text.rfind("\n\n", start, link.start))
    nearby = _MATH.finditer(note.text, paragraph, link.end + _MATH_REACH)
    return any(math.start() < link.start < math.end() for math in nearby)


def audit_symlinks(home: Home, library: Library, only: str | None = None) -> Iterator[Finding]:
    roots = [root for root in library.roots.values() if only in (None, root.name)]
    links = [entry.path for root in roots for _, entry in walk(root.path) if entry.is_symlink()]
    for name in [] if only else home.workspace_names():
        if root_name(name) not in library.roots:
            links.append(str(home.workspaces / name / "knowledge"))
    for path in sorted(links):
        problem = f"{path} is a symbolic link, which Enso does not follow"
        yield Finding("warning", "knowledge", problem, _NOT_FOLLOWED)


def _judge(link: Link, found: list[File], where: str) -> Iterator[Finding]:
    match found:
        case []:
            yield Finding(
                "error", where, f"broken link {link}", "Correct it, or create its target."
            )
        case [target]:
            is_checkable = link.heading and target.is_note and not target.problem
            if is_checkable and not is_among(link.heading, target.anchors):
                place = "block" if link.heading.startswith("^") else "heading"
                fix = f"See what it has: enso knowledge show {shlex.quote(target.ref)}"
                yield Finding("warning", where, f"{link} names a {place} that is not there", fix)
        case several:
            problem = f"ambiguous link {link}: {', '.join(file.ref for file in several[:10])}"
            yield Finding("error", where, problem, "Write the folder too.")
