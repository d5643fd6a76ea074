"""Where releases come from: a directory, or an HTTPS address, that holds manifest.json."""

import os
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import trio

from enso.core.documents import parse_json, structure
from enso.core.errors import MAX_INPUT, EnsoError, check_size
from enso.core.files import decode, sha256, write_atomic
from enso.install.model import Artifact, Manifest
from enso.network.download import download as fetch
from enso.network.download import shown

MANIFEST = "manifest.json"
MAX_ARTIFACT = 64 * 1024 * 1024
FETCH_SECONDS = 300


def locate(feed: str) -> str:
    """Return the manifest's absolute path or address, however the feed was written."""
    parts = urlsplit(feed := feed.strip())
    if parts.scheme == "https":
        if parts.path.endswith(".json"):
            path = parts.path
        else:
            path = f"{parts.path.rstrip('/')}/{MANIFEST}"
        return parts._replace(path=path).geturl()
    if "://" in feed and parts.scheme != "file":
        raise EnsoError(f"A feed is a local path or an https:// address, not {parts.scheme}://.")
    local = os.path.abspath(os.path.expanduser(unquote(parts.path) if "://" in feed else feed))
    if local.endswith(".json"):
        return local
    return os.path.join(local, MANIFEST)


async def read_manifest(feed: str) -> Manifest:
    what = f"The manifest {shown(feed)}"
    return structure(parse_json(decode(await _read(feed, MAX_INPUT), what), what), Manifest, what)


async def download(feed: str, artifact: Artifact, folder: Path) -> Path:
    """Fetch a file that lies beside the manifest, and keep it only if it is the one named."""
    remote = feed.startswith("https:")
    if remote:
        source = urljoin(feed, artifact.file)
    else:
        source = str(Path(feed).with_name(artifact.file))
    data = await _read(source, MAX_ARTIFACT)
    found = sha256(data)
    if found != artifact.sha256.lower() or len(data) != artifact.size:
        raise EnsoError(
            f"{artifact.file} does not match the hash and size in the manifest "
            f"(its SHA-256 is {found}, and it has {len(data):,} bytes).",
            hint="The feed is damaged or half published.",
        )
    write_atomic(folder / artifact.file, data)
    return folder / artifact.file


async def _read(source: str, limit: int) -> bytes:
    if source.startswith("https:"):
        return await fetch(source, limit, FETCH_SECONDS, redirects=True)
    try:
        check_size(source, os.path.getsize(source), limit)
        return await trio.Path(source).read_bytes()
    except OSError as error:
        raise EnsoError(f"Cannot read {source}: {error.strerror}.") from None
