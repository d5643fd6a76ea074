"""Fetching one public document, within a size and a time."""

from collections.abc import Mapping
from urllib.parse import urlsplit

import trio

from enso.core.errors import EnsoError, check_size

CONNECT_SECONDS = 5


def is_loopback(url: str) -> bool:
    try:
        return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")
    except ValueError:
        return False


async def download(
    url: str, limit: int, seconds: float, headers: Mapping[str, str] | None = None
) -> bytes:
    """GET over HTTPS, or over HTTP from this machine. A redirect is not followed."""
    import httpx  # Slow to import, and a cache often answers first.

    secure = url.startswith("https://")
    if not secure and not is_loopback(url):
        raise EnsoError(f"{url} is neither an HTTPS address nor on this machine.")
    data, timeout = bytearray(), httpx.Timeout(seconds, connect=CONNECT_SECONDS)
    try:
        with trio.fail_after(seconds):
            async with (
                httpx.AsyncClient(verify=secure, trust_env=secure, timeout=timeout) as client,
                client.stream("GET", url, headers=headers) as response,
            ):
                if response.status_code != 200:
                    raise EnsoError(f"{url} answered with HTTP {response.status_code}.")
                async for chunk in response.aiter_bytes():
                    data += chunk
                    check_size(url, len(data), limit)
    except (httpx.HTTPError, httpx.InvalidURL, trio.TooSlowError) as error:
        raise EnsoError(f"Cannot fetch {url} ({str(error) or 'it took too long'}).") from None
    return bytes(data)
