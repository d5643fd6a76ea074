"""Fetching a message's files into its upload directory."""

import itertools
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from enso.core.errors import EnsoError, check_size
from enso.transports.base import Attachment, Prepared, Rejected
from enso.transports.content import lines
from enso.transports.filetypes import true_name
from enso.transports.http import Response
from enso.transports.pace import persist

Fetch = Callable[[Attachment, Path], Awaitable[None]]
FILE_SECONDS = 300.0
NAME_BYTES = 120


async def with_files(
    prepared: Prepared, attachments: list[Attachment], uploads: Path, limit: int, fetch: Fetch
) -> Prepared:
    """Fetch each attachment. One that fails leaves no file, and a line that says why.

    The context gains a line for each file that is not the sender's own, to say whose it is.
    Cancellation leaves the files that were already complete.
    """
    files = []
    voice = []
    quoted_voice = []
    failures = []
    context = [prepared.context]
    for attachment in _distinct(attachments):
        try:
            path = await _fetched(attachment, uploads, limit, fetch)
        except (EnsoError, OSError) as error:
            name = safe_name(attachment.name)
            if attachment.source:
                name += f", from {attachment.source}"
            failures.append(f"{name}: {error}")
            continue
        files.append(path)
        if attachment.source:
            context.append(f"The attachment {path.name} is from {attachment.source}.")
        if attachment.is_voice and attachment.source:
            quoted_voice.append(path)
        elif attachment.is_voice:
            voice.append(path)
    return Prepared(prepared.origin, lines(context), files, voice, failures, quoted_voice)


def _distinct(attachments: list[Attachment]) -> list[Attachment]:
    """A file that is both in a thread and shared into the request is fetched once."""
    first_seen: dict[tuple[str, str], Attachment] = {}
    for attachment in attachments:
        first_seen.setdefault((attachment.ref, attachment.name), attachment)
    return list(first_seen.values())


async def _fetched(attachment: Attachment, uploads: Path, limit: int, fetch: Fetch) -> Path:
    check_size("It", attachment.size or 0, limit)
    uploads.mkdir(parents=True, exist_ok=True)
    path = _unused(uploads, safe_name(attachment.name))
    await persist(partial(fetch, attachment, path), FILE_SECONDS)
    name = true_name(path)
    if name == path.name:
        return path
    return path.rename(_unused(uploads, name))


async def save(response: Response, path: Path, limit: int) -> None:
    """Write the body whole or not at all. The size in a message's metadata is only a claim."""
    size = 0
    file = path.open("xb")
    try:
        with file:
            async for chunk in response.aiter_bytes():
                size += len(chunk)
                if size > limit:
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
