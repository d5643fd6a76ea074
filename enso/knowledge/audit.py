"""Links that lead nowhere or to several places, and files that Enso cannot use."""

import shlex
from collections.abc import Iterator

from enso.core.findings import Finding
from enso.home.paths import Home
from enso.knowledge.library import Library
from enso.knowledge.links import Link, anchor
from enso.knowledge.model import File
from enso.knowledge.roots import root_name, walk

_NOT_FOLLOWED = "Replace it with a copy: enso knowledge import PATH"


def audit(library: Library, only: str | None = None) -> list[Finding]:
    notes = (note for note in library.notes if only in (None, note.root.name))
    return [finding for note in notes for finding in audit_note(library, note)]


def audit_note(library: Library, note: File) -> Iterator[Finding]:
    if note.problem:
        yield Finding("error", note.ref, note.problem)
    line = 1
    counted = 0
    for link in note.links:
        line = line + note.text.count("\n", counted, link.start)
        counted = link.start
        yield from _judge(link, library.resolve(link, note), f"{note.ref}:{line}")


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
            if link.heading and target.is_note and anchor(link.heading) not in target.anchors:
                fix = f"See its headings: enso knowledge show {shlex.quote(target.ref)}"
                yield Finding("warning", where, f"{link} names a heading that is not there", fix)
        case several:
            problem = f"ambiguous link {link}: {', '.join(file.ref for file in several[:10])}"
            yield Finding("error", where, problem, "Write the folder too.")
