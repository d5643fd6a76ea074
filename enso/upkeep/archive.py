"""The backup's format: a gzipped tar of a home, whose last member lists the hash of every other."""

import gzip
import hashlib
import io
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from attrs import evolve, frozen

from enso.core.documents import parse_json, structure, to_json
from enso.core.errors import EnsoError
from enso.core.files import decode, sha256

CONTENTS = "enso-backup.json"
MAX_CONTENTS = 256 * 1024 * 1024
_CHUNK = 1024 * 1024


@frozen
class Contents:
    format: Literal[1]
    notice: str
    version: str
    schema: int
    home: str
    created_at: datetime
    hashes: dict[str, str]  # By the hash of each name, as a file's name need not be text.


def pack(out: IO[bytes], entries: Iterable[tuple[str, Path]], contents: Contents) -> Contents:
    """Write the entries, parents first. One that vanishes meanwhile is left out."""
    hashes = {}
    with (
        gzip.GzipFile("", "wb", 6, out) as zipped,
        tarfile.open(fileobj=zipped, mode="w|") as tar,
    ):
        for name, path in entries:
            try:
                hashes[_key(name)] = _add(tar, name, path, Path(out.name).parent)
            except FileNotFoundError:
                continue
        contents = evolve(contents, hashes=hashes)
        data = to_json(contents).encode()
        last = tarfile.TarInfo(CONTENTS)
        last.size = len(data)
        last.mode = 0o600
        tar.addfile(last, io.BytesIO(data))
    return contents


def _add(tar: tarfile.TarFile, name: str, path: Path, scratch: Path) -> str:
    member = tarfile.TarInfo(name)
    stat = path.lstat()
    member.mode = stat.st_mode & 0o777
    member.mtime = int(stat.st_mtime)
    if path.is_symlink():
        member.type = tarfile.SYMTYPE
        member.linkname = os.readlink(path)
    elif path.is_dir():
        member.type = tarfile.DIRTYPE
    else:
        # Copied first: tar states a size in advance, and an agent may be writing the file.
        with (
            path.open("rb") as file,
            tempfile.SpooledTemporaryFile(_CHUNK, dir=str(scratch)) as copy,
        ):
            shutil.copyfileobj(file, copy)
            member.size = copy.tell()
            copy.seek(0)
            tar.addfile(member, copy)
            copy.seek(0)
            return _digest(member, copy)
    tar.addfile(member)
    return _digest(member, None)


def verify(path: Path) -> Contents:
    """Read the whole archive without writing, and raise unless every member matches its hash."""
    hashes = {}
    folders = {"."}
    listing = None
    for member, data in _members(path):
        name = PurePosixPath(member.name)
        plain = member.isfile() or member.isdir() or member.issym()
        # With every parent a directory of the archive, nothing can land outside the home.
        if not plain or str(name.parent) not in folders or name.name in ("", ".."):
            raise _damaged(path, f"it holds {member.name[:200]!r}, which no backup would")
        if member.isdir():
            folders.add(str(name))
        if member.name == CONTENTS and data:
            listing = data.read(MAX_CONTENTS)
        elif _key(str(name)) in hashes:
            raise _damaged(path, f"it holds {member.name[:200]!r} twice")
        else:
            hashes[_key(str(name))] = _digest(member, data)
    if listing is None:
        raise _damaged(path, f"it has no {CONTENTS}")
    contents = structure(parse_json(decode(listing, CONTENTS), CONTENTS), Contents, CONTENTS)
    if contents.hashes != hashes:
        raise _damaged(path, "its files are not the ones it lists")
    return contents


def unpack(path: Path, root: Path, old_home: str, new_home: Path) -> None:
    """Write a verified archive into `root`. Links into the old home lead into the new."""
    links = []
    folders = []
    for member, data in _members(path):
        target = root / member.name
        if member.isdir():
            target.mkdir(0o700)
            folders.append(member)
        elif member.issym():
            links.append(member)
        elif data and member.name != CONTENTS:
            with target.open("xb") as file:
                shutil.copyfileobj(data, file)
            target.chmod(member.mode & 0o777)
            os.utime(target, (member.mtime, member.mtime))
    for link in links:
        (root / link.name).symlink_to(moved(link.linkname, old_home, new_home))
    for folder in reversed(folders):  # Last, as one may be read-only.
        (root / folder.name).chmod(folder.mode & 0o777 | (0 if "/" in folder.name else 0o700))


def moved(text: str, old_home: str, new_home: Path) -> str:
    inside = text == old_home or text.startswith(f"{old_home}/")
    if inside:
        return f"{new_home}{text.removeprefix(old_home)}"
    return text


class _Checked:
    """Turns a failure to read the archive, wherever it surfaces, into one error."""

    def __init__(self, path: Path, zipped: gzip.GzipFile) -> None:
        self._path = path
        self._zipped = zipped

    def read(self, size: int = -1) -> bytes:
        try:
            return self._zipped.read(size)
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise _damaged(self._path, str(error)) from None


def _members(path: Path) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    with gzip.GzipFile(path) as zipped:
        stream = _Checked(path, zipped)
        try:
            with tarfile.open(fileobj=stream, mode="r|") as tar:  # type: ignore[call-overload]
                for member in tar:
                    yield member, tar.extractfile(member) if member.isfile() else None
        except tarfile.TarError as error:
            raise _damaged(path, str(error)) from None
        while stream.read(_CHUNK):  # gzip checks its sum only at the very end.
            pass


def _digest(member: tarfile.TarInfo, data: IO[bytes] | None) -> str:
    digest = hashlib.sha256(member.type + os.fsencode(member.linkname))
    while data and (chunk := data.read(_CHUNK)):
        digest.update(chunk)
    return digest.hexdigest()


def _key(name: str) -> str:
    return sha256(os.fsencode(name))[:32]


def _damaged(path: Path, why: str) -> EnsoError:
    return EnsoError(
        f"{path} is damaged, or is not an Enso backup ({why}).", hint="Nothing was written."
    )
