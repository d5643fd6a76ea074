"""Where releases come from: a directory, or an HTTPS address, that holds manifest.json."""

import os
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import trio

from enso.core.documents import parse_json, structure
from enso.core.errors import MAX_INPUT, EnsoError, check_size
from enso.core.files import decode, sha256, write_atomic
from enso.core.redact import keep_secret
from enso.upkeep.model import Artifact, Manifest

MANIFEST = "manifest.json"
MAX_ARTIFACT = 64 * 1024 * 1024
FETCH_SECONDS = 300


def locate(feed: str) -> str:
    """The manifest's absolute path or address, however the feed was written."""
    parts = urlsplit(feed := feed.strip())
    if parts.scheme == "https":
        path = (
            parts.path if parts.path.endswith(".json") else f"{parts.path.rstrip('/')}/{MANIFEST}"
        )
        return parts._replace(path=path).geturl()
    if "://" in feed and parts.scheme != "file":
        raise EnsoError(f"A feed is a local path or an https:// address, not {parts.scheme}://.")
    local = os.path.abspath(os.path.expanduser(unquote(parts.path) if "://" in feed else feed))
    return local if local.endswith(".json") else os.path.join(local, MANIFEST)


def shown(feed: str) -> str:
    """The feed without any credentials in its address."""
    if not feed.startswith("https:"):
        return feed
    parts = urlsplit(feed)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


async def read_manifest(feed: str) -> Manifest:
    what = f"The manifest {shown(feed)}"
    return structure(parse_json(decode(await _read(feed, MAX_INPUT), what), what), Manifest, what)


async def download(feed: str, artifact: Artifact, folder: Path) -> Path:
    """Fetch a file that lies beside the manifest, and keep it only if it is the one named."""
    remote = feed.startswith("https:")
    source = urljoin(feed, artifact.file) if remote else str(Path(feed).with_name(artifact.file))
    data = await _read(source, MAX_ARTIFACT)
    if (found := sha256(data)) != artifact.sha256.lower() or len(data) != artifact.size:
        raise EnsoError(
            f"{artifact.file} does not match the hash and size in the manifest "
            f"(its SHA-256 is {found}, and it has {len(data):,} bytes).",
            hint="The feed is damaged or half published.",
        )
    write_atomic(folder / artifact.file, data)
    return folder / artifact.file


async def _read(source: str, limit: int) -> bytes:
    if source.startswith("https:"):
        with trio.move_on_after(FETCH_SECONDS):
            return await _get(source, limit)
        raise EnsoError(f"Fetching {shown(source)} took over {FETCH_SECONDS} seconds.")
    try:
        check_size(source, os.path.getsize(source), limit)
        return await trio.Path(source).read_bytes()
    except OSError as error:
        raise EnsoError(f"Cannot read {source}: {error.strerror}.") from None


async def _get(url: str, limit: int) -> bytes:
    import httpx

    async def insist_on_tls(request: httpx.Request) -> None:
        if request.url.scheme != "https":
            raise EnsoError(f"{shown(url)} redirects to an address that is not HTTPS.")

    keep_secret(urlsplit(url).password or "")
    data, hooks = bytearray(), {"request": [insist_on_tls]}
    try:
        async with (
            httpx.AsyncClient(follow_redirects=True, timeout=30, event_hooks=hooks) as client,
            client.stream("GET", url) as response,
        ):
            if response.status_code != 200:
                raise EnsoError(f"{shown(url)} answered with HTTP {response.status_code}.")
            async for chunk in response.aiter_bytes():
                data += chunk
                check_size(shown(url), len(data), limit)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise EnsoError(f"Cannot fetch {shown(url)}: {_cause(error)}.") from None
    return bytes(data)


def _cause(error: BaseException) -> str:
    """httpx leaves a TLS failure's own message several exceptions down."""
    deeper = error.__cause__ or error.__context__
    return str(error) or (_cause(deeper) if deeper else type(error).__name__)
