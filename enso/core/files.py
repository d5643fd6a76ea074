"""Reading what people save, and writing so that a crash leaves the old file or the new."""

import os
from pathlib import Path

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
        raise EnsoError(f"Cannot read {path}: {error.strerror}.") from None
    return decode(data, str(path))


def write_atomic(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sha256(content: str | bytes) -> str:
    import hashlib  # Slow to import, and most commands never hash.

    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()
