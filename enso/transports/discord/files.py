"""Fetching the files of a message. Their addresses are signed, need no token, and expire."""

from collections.abc import Iterator
from pathlib import Path

from enso.transports.attachments import save
from enso.transports.base import Attachment, Rejected
from enso.transports.discord.api import Api, Json
from enso.transports.http import URL, InvalidURL, check_status

MAX_DOWNLOAD = 100 * 1024 * 1024
MAX_UPLOAD = 10 * 1024 * 1024
_FILE_HOSTS = ("cdn.discordapp.com", "media.discordapp.net")


class _Expired(Rejected):
    """The address no longer leads to the file."""


def reference(channel: str, message_id: str, url: str) -> str:
    """What an attachment keeps: its address, and the message that can give a fresh one."""
    return f"{channel} {message_id} {url}"


def may_fetch(url: str, api_url: str) -> bool:
    try:
        address = URL(url)
        api = URL(api_url)
    except InvalidURL:
        return False
    if (address.scheme, address.host) == (api.scheme, api.host):
        return True
    return address.scheme == "https" and address.host in _FILE_HOSTS


async def download(api: Api, attachment: Attachment, path: Path) -> None:
    channel, message_id, url = attachment.ref.split(" ", 2)
    try:
        await _fetch(api, url, path)
    except _Expired:
        message = await api.get(f"/channels/{channel}/messages/{message_id}")
        fresh = {_unsigned(each): each for each in _addresses(message)}
        if _unsigned(url) not in fresh:
            raise
        await _fetch(api, fresh[_unsigned(url)], path)


async def _fetch(api: Api, url: str, path: Path) -> None:
    if not may_fetch(url, api.settings().api_url):
        raise Rejected("It is not kept on Discord.")
    async with api.http.download(url, {}) as response:
        if response.status_code in (403, 404):
            raise _Expired("Discord no longer has it.")
        check_status(response)
        await save(response, path, MAX_DOWNLOAD)


def _addresses(message: Json) -> Iterator[str]:
    for file in message.get("attachments") or ():
        yield file.get("url", "")
    for snapshot in message.get("message_snapshots") or ():
        yield from _addresses(snapshot.get("message", {}))
    if message.get("referenced_message"):
        yield from _addresses(message["referenced_message"])


def _unsigned(url: str) -> str:
    return url.partition("?")[0]
