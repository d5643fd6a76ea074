"""The knowledge reader. An address is looked up among the files a scan found, never on disk."""

import math
from functools import lru_cache, partial

from attrs import evolve
from starlette.responses import FileResponse, Response

from enso.core.errors import EnsoError
from enso.core.findings import Finding
from enso.core.redact import redact
from enso.knowledge.audit import audit_note
from enso.knowledge.library import Library
from enso.knowledge.model import File
from enso.knowledge.roots import SHARED
from enso.knowledge.search import Hit, search
from enso.web.markdown import address, is_image, render
from enso.web.visit import BadQuery, Missing, Visit

# An SVG opened on its own is a document, and could run scripts as this site.
_INERT = {"Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'"}
_SAME_PAGE_SECONDS = 2  # A note's images are asked for just after it, and need no scan each.
_SEARCH_SECONDS, _MANY_FILES = 5, 1000


def start(visit: Visit) -> Response:
    return entry(visit, SHARED)


def entry(visit: Visit, path: str) -> Response:
    root, _, path = (path.rstrip("/") or SHARED).partition("/")
    index = visit.site.knowledge
    known = index.current(_SAME_PAGE_SECONDS).get(root, path) if is_image(path) else None
    if known:
        return _picture(known)
    query = visit.query("q")
    if query:
        # The page with the search box has just made a scan, and a large library's is slow.
        files = len(index.current(math.inf).files)
        return _search(visit, index.current(_SEARCH_SECONDS if files > _MANY_FILES else 0), query)
    library = index.current()
    file = library.get(root, path)
    if file:
        if is_image(path):
            return _picture(file)
        return _file(visit, library, file)
    if root not in library.roots and root != SHARED:
        raise Missing("knowledge root")
    return _folder(visit, library, root, path)


def broken_links(visit: Visit) -> Response:
    faults = _faults(visit.site.knowledge.current())
    return visit.render("broken_links.html", faults=visit.page_of(faults))


@lru_cache(maxsize=1)  # A scan gives the same library until a file changes.
def _faults(library: Library) -> list[tuple[File, Finding]]:
    return [(note, finding) for note in library.linking for finding in audit_note(library, note)]


def _picture(file: File) -> Response:
    try:
        path = file.root.locate(file.path)
        return FileResponse(path, headers=_INERT, stat_result=path.stat())
    except (EnsoError, OSError):
        raise Missing("image") from None


def _file(visit: Visit, library: Library, file: File) -> Response:
    """Show a note. Any other file is only described, since its bytes could not be redacted."""
    opens_with_title = file.below_title != file.body.lstrip("\n")
    return visit.render(
        "note.html",
        heading=file.title if opens_with_title and file.title != file.name else "",
        file=file,
        crumbs=_crumbs(file.root.name, file.folder),
        html=render(file.below_title, partial(library.resolve, source=file)),
        backlinks=visit.page_of(library.backlinks(file)),
    )


def _folder(visit: Visit, library: Library, root: str, path: str) -> Response:
    folder = library.folder(root, path)
    if path and not folder.folders and not folder.files:
        raise Missing("note or folder")
    return visit.render(
        "folder.html",
        root=root,
        path=path,
        crumbs=_crumbs(root, path)[:-1] if path else [],
        roots={name: address(name) for name in library.roots},
        entries=visit.page_of([*folder.folders.items(), *folder.files]),
    )


def _search(visit: Visit, library: Library, query: str) -> Response:
    try:
        hits = visit.page_at(lambda start, size: search(library.notes, query, start + size)[start:])
    except EnsoError as error:
        raise BadQuery(error.message) from None
    return visit.render("note_search.html", hits=evolve(hits, items=[*map(_uncut, hits.items)]))


def _uncut(hit: Hit) -> Hit:
    """Hide the part of a secret at either end of an excerpt, which `redact` would not recognize."""
    body = hit.file.body
    if redact(body) == body:
        return hit
    return evolve(hit, excerpt=body)


def _crumbs(root: str, folder: str) -> list[tuple[str, str]]:
    names = folder.split("/") if folder else []
    below = [(name, address(root, "/".join(names[: n + 1]))) for n, name in enumerate(names)]
    return [(root, address(root)), *below]
