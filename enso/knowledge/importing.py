"""Copying a folder or an Obsidian vault into a root, byte for byte."""

import filecmp
import os
import posixpath
import shutil
from pathlib import Path

from attrs import frozen

from enso.core.errors import EnsoError, check_size
from enso.core.text import count
from enso.knowledge.edit import free_path
from enso.knowledge.model import File, is_note
from enso.knowledge.roots import Root, clean_path, walk

MAX_FILES = 100_000
MAX_BYTES = 2 * 1024**3


@frozen
class Imported:
    root: str
    notes: int
    attachments: int
    unchanged: int
    skipped: list[str]  # Symbolic links, and whatever else is not a plain file.
    warnings: list[str]  # Files left out for their names, and copied notes that cannot be read.


def import_files(source: Path, root: Root, into: str = "") -> Imported:
    """Nothing is overwritten, and identical files are passed over, so a second run is harmless."""
    files, skipped = _survey(source)
    into = clean_path(into) if into else ""
    paths = {}
    warnings = []
    for name, origin in sorted(files.items()):
        try:
            paths[clean_path(posixpath.join(into, name))] = origin
        except EnsoError as error:
            warnings.append(f"{error.message} It was left out.")
    if not paths:
        raise EnsoError(f"Nothing in {source} can be imported. {warnings[0]}")
    new = {path: origin for path, origin in paths.items() if not _same(origin, root.locate(path))}
    clashes = [path for path in new if root.locate(path).exists()]
    if clashes:
        raise EnsoError(
            f"{count(len(clashes), 'file')} would overwrite something else in {root.name}, "
            f"so nothing was imported: {', '.join(clashes[:10])}.",
            hint="Give the import a folder of its own with --into.",
        )
    places = {free_path(root, path): origin for path, origin in new.items()}
    for place, origin in places.items():
        _copy(origin, place)
    notes = sum(map(is_note, new))
    problems = (File(root, path).problem for path in paths)
    warnings += filter(None, problems)
    return Imported(root.name, notes, len(new) - notes, len(paths) - len(new), skipped, warnings)


def _survey(source: Path) -> tuple[dict[str, Path], list[str]]:
    files: dict[str, Path] = {source.name: source} if source.is_file() else {}
    skipped = []
    for number, (name, entry) in enumerate(walk(source, strict=True) if not files else ()):
        if number >= MAX_FILES:
            raise EnsoError(f"{source} holds more than the limit of {MAX_FILES:,} files.")
        if entry.is_file(follow_symlinks=False):
            files[name] = Path(entry.path)
        else:
            skipped.append(name)
    if not files:
        raise EnsoError(f"{source} holds nothing to import.")
    check_size(str(source), sum(path.stat().st_size for path in files.values()), MAX_BYTES)
    return files, sorted(skipped)


def _same(origin: Path, place: Path) -> bool:
    return place.is_file() and filecmp.cmp(origin, place, shallow=False)


def _copy(origin: Path, place: Path) -> None:
    """Copy through a hidden draft, so that an interrupted import leaves no half of a file."""
    place.parent.mkdir(parents=True, exist_ok=True)
    draft = place.with_name(f".{os.urandom(8).hex()}")
    try:
        shutil.copy2(origin, draft)
        draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)
