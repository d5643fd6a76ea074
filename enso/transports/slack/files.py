"""Files to and from Slack. A download carries the bot token, so every hop's address is checked."""

import re
from pathlib import Path
from urllib.parse import unquote

import trio

from enso.transports.attachments import save
from enso.transports.base import Attachment, Rejected
from enso.transports.http import URL, InvalidURL, Response, check_status
from enso.transports.slack.api import Api

MAX_FILE = 100 * 1024 * 1024
MAX_HOPS = 5
_SCOPE = "The app may lack the files:read scope; add it and reinstall the app."
# Slack converts a voice or video clip, and serves the result from the second of these.
_PATHS = ("/files-pri/", "/files-tmb/")
_GOV_DOMAIN = "slack-gov.com"


def may_fetch(url: str, api_url: str, *, redirected: bool = False) -> bool:
    """Whether the bot token may be sent to this address.

    That is so for Slack's download endpoints, and for a proxy named in `api_url` apart from its
    API methods. GovSlack is kept apart from Slack, so neither's token goes to the other.
    """
    try:
        target = URL(url)
        api = URL(api_url)
    except InvalidURL:
        return False
    if target.userinfo or ".." in unquote(target.path).split("/"):
        return False
    if api.host not in ("slack.com", _GOV_DOMAIN) and _origin(target) == _origin(api):
        methods = api.path.rstrip("/")
        return not (methods and target.path.startswith(f"{methods}/"))
    domain = "slack.com"
    if f".{api.host}".endswith(f".{_GOV_DOMAIN}"):
        domain = _GOV_DOMAIN
    server = "files"
    if redirected:
        server = "files(-[a-z0-9]+)?"
    is_file_host = re.fullmatch(rf"{server}\.{re.escape(domain)}", target.host) is not None
    is_secure = (target.scheme, target.port) == ("https", None)
    return is_file_host and is_secure and target.path.startswith(_PATHS)


def _origin(url: URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


async def download(api: Api, attachment: Attachment, path: Path) -> None:
    settings = api.settings()
    url = attachment.ref
    if url.isalnum():  # The event held only the file's id.
        url = await _address_of(api, url)
    if not may_fetch(url, settings.api_url):
        raise Rejected("It is not on Slack's file host, so it was not fetched.")
    for _ in range(MAX_HOPS):
        async with api.http.download(
            url, {"Authorization": f"Bearer {settings.bot_token}"}
        ) as response:
            if not response.next_request:
                check_status(response)
                await save(response, path, MAX_FILE)
                return _check_for_sign_in(response, attachment, path)
            url = str(response.next_request.url)
        if not may_fetch(url, settings.api_url, redirected=True):
            raise Rejected("Slack redirected away from its file host.", hint=_SCOPE)
    raise Rejected("Slack kept redirecting.")


async def _address_of(api: Api, file_id: str) -> str:
    answer = await api.call("files.info", file=file_id)
    match answer.get("file"):
        case {"url_private_download": str(url)} | {"url_private": str(url)}:
            return url
    raise Rejected("Slack did not say where it is.")


def _check_for_sign_in(response: Response, attachment: Attachment, path: Path) -> None:
    """Slack refuses with a page and a 200, which only its size tells from a real HTML file."""
    if not response.headers.get("content-type", "").startswith("text/html"):
        return
    size = path.stat().st_size
    if path.suffix.lower() not in (".html", ".htm") or attachment.size not in (None, size):
        path.unlink()
        raise Rejected("Slack sent its sign-in page instead.", hint=_SCOPE)


async def upload(api: Api, channel: str, thread: str, path: Path, comment: str) -> str:
    """Share a file, and return its id. Nothing shows until the last step, so a retry is safe."""
    slot = await api.call(
        "files.getUploadURLExternal", filename=path.name, length=path.stat().st_size
    )
    content = await trio.to_thread.run_sync(path.read_bytes)
    check_status(await api.http.upload(slot["upload_url"], content=content))
    await api.call(
        "files.completeUploadExternal",
        files=[{"id": slot["file_id"], "title": path.name}],
        channel_id=channel,
        thread_ts=thread,
        initial_comment=comment,
    )
    return str(slot["file_id"])
