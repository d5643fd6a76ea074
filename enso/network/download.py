"""Fetching one public document, within a size and a time."""

from collections.abc import Mapping
from urllib.parse import urlsplit

import trio

from enso.core.errors import EnsoError, check_size
from enso.core.redact import keep_secret

CONNECT_SECONDS = 5
SILENCE_SECONDS = 30


def is_loopback(url: str) -> bool:
    try:
        return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")
    except ValueError:
        return False


def shown(url: str) -> str:
    """Return an address without its credentials. A path comes back as it is."""
    if "://" not in url:
        return url
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


async def download(
    url: str,
    limit: int,
    seconds: float,
    headers: Mapping[str, str] | None = None,
    *,
    redirects: bool = False,
) -> bytes:
    """GET over HTTPS, or over HTTP from this machine. No redirect may give up HTTPS."""
    # httpx is slow to import, and a cache often answers first.
    from enso.network.routes import Unreachable, cause_of, httpx, new_client

    async def stay_secure(request: httpx.Request) -> None:
        if secure and request.url.scheme != "https":
            raise EnsoError(f"{name} redirects to an address that is not HTTPS.")

    secure = url.startswith("https://")
    if not secure and not is_loopback(url):
        raise EnsoError(f"{url} is neither an HTTPS address nor on this machine.")
    keep_secret(urlsplit(url).password or "")
    name = shown(url)
    data = bytearray()
    client = new_client(
        timeout=httpx.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
        follow_redirects=redirects and secure,
        event_hooks={"request": [stay_secure]},
    )
    try:
        with trio.fail_after(seconds):
            async with client, client.stream("GET", url, headers=headers) as response:
                if response.status_code != 200:
                    raise EnsoError(f"{name} answered with HTTP {response.status_code}.")
                async for chunk in response.aiter_bytes():
                    data += chunk
                    check_size(name, len(data), limit)
    except trio.TooSlowError:
        raise EnsoError(f"Cannot fetch {name} (it took over {seconds:g} seconds).") from None
    except Unreachable as error:
        raise EnsoError(f"Cannot fetch {name}. {error.message}", hint=error.hint) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise EnsoError(f"Cannot fetch {name} ({cause_of(error)}).") from None
    return bytes(data)
