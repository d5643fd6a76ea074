"""Finding the files of an export, whether it is a folder, an archive or a single file.

An archive is read in place, so no name inside it is ever used as a path.
"""

import os
import re
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from attrs import Factory, define

from enso.core.errors import EnsoError
from enso.core.text import one_line

MAX_FILES = 500_000
# OpenAI's privacy portal puts the usual export inside another zip.
_INNER_ZIP = re.compile(r"(?i)conversations.*\.zip")
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, NotImplementedError)


@define(eq=False)
class File:
    """One file of an export. Its reader keeps `done` and `faults` up to date."""

    name: str  # Its path inside the export.
    size: int
    open: Callable[[], IO[bytes]]
    path: Path | None = None  # Where it is on disk, unless it is in an archive.
    log: "File | None" = None  # For a SQLite database, the write-ahead log that lies beside it.
    done: int = 0  # The bytes read so far.
    faults: Counter[str] = Factory(Counter)  # What was passed over, and how often.

    @property
    def basename(self) -> str:
        return self.name.rpartition("/")[2]


@contextmanager
def opened(path: Path, wanted: re.Pattern[str]) -> Iterator[list[File]]:
    """List the files whose names match. A single file is taken whatever it is called."""
    with ExitStack() as archives:
        with naming_damage(path.name):
            found = _contents(path, archives)
            if found is None:
                files = [_on_disk(path, path.name)]
            else:
                files = _chosen(list(_with_inner(found, archives)), wanted)
        yield files


@contextmanager
def naming_damage(name: str) -> Iterator[None]:
    """Turn the errors of a broken archive into a message for its owner."""
    try:
        yield
    except _ARCHIVE_ERRORS as error:
        raise damaged(name, str(error)) from None


def damaged(name: str, detail: str) -> EnsoError:
    return EnsoError(
        f"{one_line(name)} is damaged or incomplete ({one_line(detail)}).",
        hint="Download or copy the export again.",
    )


def _contents(path: Path, archives: ExitStack) -> Iterator[File] | None:
    """Return what a folder or an archive holds, and None for any other file."""
    if path.is_dir():
        return _in_folder(path)
    if path.exists() and not path.is_file():
        raise EnsoError(f"{path} is neither a file nor a folder.")
    file = archives.enter_context(path.open("rb"))
    start = file.read(512)
    file.seek(0)
    if start.startswith(b"PK"):
        return _in_zip(file, "", archives)
    if start.startswith(b"\x1f\x8b") or start[257:262] == b"ustar":
        return _in_tar(file, archives)
    return None


def _with_inner(files: Iterator[File], archives: ExitStack) -> Iterator[File]:
    for number, file in enumerate(files):
        if number == MAX_FILES:
            raise EnsoError(
                f"The export holds more than the limit of {MAX_FILES:,} files.",
                hint="Name the folder that holds the conversations.",
            )
        if _INNER_ZIP.fullmatch(file.basename):
            yield from _in_zip(archives.enter_context(file.open()), f"{file.name}/", archives)
        else:
            yield file


def _chosen(files: list[File], wanted: re.Pattern[str]) -> list[File]:
    by_name = {file.name: file for file in files}
    chosen = []
    for file in files:
        # A zip that macOS makes has a hidden twin, named ._NAME, for each file.
        if wanted.fullmatch(file.basename) and not file.basename.startswith("._"):
            file.log = by_name.get(f"{file.name}-wal")
            chosen.append(file)
    return chosen


def _on_disk(path: Path, name: str) -> File:
    return File(name, path.stat().st_size, lambda: path.open("rb"), path)


def _in_folder(root: Path) -> Iterator[File]:
    """Symbolic links are passed over, since consent to read a folder covers only that folder."""

    def refuse(error: OSError) -> None:
        raise error

    for folder, subfolders, names in os.walk(root, onerror=refuse):
        subfolders.sort()
        for name in sorted(names):
            path = Path(folder, name)
            if path.is_file() and not path.is_symlink():
                yield _on_disk(path, path.relative_to(root).as_posix())


def _in_zip(file: IO[bytes], prefix: str, archives: ExitStack) -> Iterator[File]:
    archive = archives.enter_context(zipfile.ZipFile(file))
    for member in archive.infolist():
        if member.flag_bits & 1:
            raise EnsoError("The zip needs a password.", hint="Unpack it, and import the folder.")
        if not member.is_dir():
            name = prefix + member.filename.replace("\\", "/")
            yield File(name, member.file_size, partial(archive.open, member))


def _in_tar(file: IO[bytes], archives: ExitStack) -> Iterator[File]:
    archive = archives.enter_context(tarfile.TarFile.open(fileobj=file))

    def extract(member: tarfile.TarInfo) -> IO[bytes]:
        content = archive.extractfile(member)
        assert content is not None  # Only folders and devices have none.
        return content

    for member in archive:
        if member.isfile():
            yield File(member.name, member.size, partial(extract, member))
