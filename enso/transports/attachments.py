"""Fetching a message's files into its upload directory."""

import itertools
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from attrs import evolve

from enso.core.errors import EnsoError, check_size
from enso.transports.base import Attachment, Prepared, Rejected
from enso.transports.http import Response
from enso.transports.pace import persist

Fetch = Callable[[Attachment, Path], Awaitable[None]]
FILE_SECONDS = 300.0
NAME_BYTES = 120


async def with_files(
    prepared: Prepared, attachments: list[Attachment], uploads: Path, limit: int, fetch: Fetch
) -> Prepared:
    """Fetch each attachment. One that fails leaves no file, and a line that says why."""
    files, voice, failures = [], [], []
    for attachment in attachments:
        uploads.mkdir(parents=True, exist_ok=True)
        path = _unused(uploads, safe_name(attachment.name))
        try:
            check_size("It", attachment.size or 0, limit)
            await persist(partial(fetch, attachment, path), FILE_SECONDS)
        except (EnsoError, OSError) as error:
            failures.append(f"{path.name}: {error}")
        else:
            files.append(path)
            voice += [path] * attachment.is_voice
    return evolve(prepared, files=files, voice=voice, failures=failures)


async def save(response: Response, path: Path, limit: int) -> None:
    """Write the body whole or not at all. The size in a message's metadata is only a claim."""
    size = 0
    file = path.open("xb")
    try:
        with file:
            async for chunk in response.aiter_bytes():
                if (size := size + len(chunk)) > limit:
                    raise Rejected(f"It is over the limit of {limit:,} bytes.")
                file.write(chunk)
    except BaseException:
        path.unlink()
        raise


def safe_name(name: str) -> str:
    """A sender's file name as one harmless path component, with its suffix kept."""
    last = re.split(r"[/\\]", name)[-1]
    plain = Path(re.sub(r"[^\w.-]+", "_", last).lstrip(".-") or "file")
    stem = plain.stem.encode()[:NAME_BYTES].decode(errors="ignore")
    return stem + plain.suffix[:16]


def _unused(directory: Path, name: str) -> Path:
    first = directory / name
    later = (first.with_name(f"{first.stem}-{n}{first.suffix}") for n in itertools.count(2))
    return next(path for path in itertools.chain([first], later) if not path.exists())
