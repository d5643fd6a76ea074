"""Reading what people save, and writing so that a crash leaves the old file or the new."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from enso.core.disk import explain
from enso.core.errors import MAX_INPUT, EnsoError, check_size


def decode(data: bytes, what: str) -> str:
    """Decode UTF-8 text, dropping a BOM and giving it Unix line ends."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        raise EnsoError(
            f"{what} is not UTF-8 text (at byte {error.start}).", hint="Save it as UTF-8."
        ) from None


def read_text(path: Path, limit: int = MAX_INPUT) -> str:
    try:
        with open(path, "rb") as file:
            check_size(str(path), size := os.fstat(file.fileno()).st_size, limit)
            data = file.read(size or limit + 1)  # A pipe or a device has no size.
            check_size(str(path), len(data), limit)
    except OSError as error:
        raise explain(error, path, "read") from None
    return decode(data, str(path))


def write_atomic(
    path: Path, content: str | bytes, mode: int = 0o644, *, follow_link: bool = True
) -> None:
    """Replace a file in one step.

    A symbolic link, such as one into a dotfiles folder, stays, and the file that it leads to is
    replaced. Without `follow_link`, the link itself is.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if follow_link:
        path = file_behind(path)
    with replacing(path, mode) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, mode: int) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once the block has written all of it."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:  # It names the draft, or nothing at all.
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def file_behind(path: Path) -> Path:
    """The file to replace in order to write to `path`, which may be a symbolic link."""
    if not path.is_symlink():
        return path
    target = Path(os.path.realpath(path))
    if os.path.lexists(target) and not target.is_file():  # Such as a masked unit's /dev/null.
        raise EnsoError(
            f"{path} is a link to {target}, which is not a file.", hint="Remove the link."
        )
    return target


def sha256(content: str | bytes) -> str:
    import hashlib  # Slow to import, and most commands never hash.

    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()
