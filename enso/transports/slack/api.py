"""Calling the Web API, and sorting its failures into those that pass and those that do not."""

import json
import logging
import re
from collections.abc import Callable
from typing import Any

import trio
from attrs import Factory, frozen

from enso.core.redact import redact
from enso.transports.base import BadToken, Rejected, TryLater
from enso.transports.http import Http, answer_of, retry_after
from enso.transports.slack.settings import SlackSettings

Json = dict[str, Any]

PAGE = 200
_PASSING = {
    "fatal_error",
    "internal_error",
    "org_login_required",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
}
_BAD_TOKEN = {
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "team_disabled",
    "token_expired",
    "token_revoked",
    "user_removed_from_team",
}
_HINTS = {
    "channel_not_found": "Check the id, and invite the bot if the channel is private.",
    "not_in_channel": "Invite the bot to the channel.",
    "missing_scope": "Update the app from `enso slack manifest`, then reinstall it.",
}
_TS = re.compile(r"[0-9]{1,12}\.[0-9]{1,12}")
log = logging.getLogger(__name__)


class Refused(Rejected):
    def __init__(self, method: str, code: str) -> None:
        super().__init__(f"Slack refused {method}: {code}.", hint=_HINTS.get(code, ""))
        self.code = code


@frozen
class Api:
    settings: Callable[[], SlackSettings]
    http: Http
    _held_until: dict[tuple[str, str], float] = Factory(dict)

    async def call(self, method: str, /, **params: Any) -> Json:
        """Call a method with a form, which all of them take. Empty values are left out."""
        # Slack counts each method apart, and posts by channel.
        limit = (method, "")
        if method == "chat.postMessage":
            limit = (method, params["channel"])
        wait = self._held_until.get(limit, float("-inf")) - trio.current_time()
        if wait > 0:
            raise TryLater(f"Slack is rate-limiting {method}.", wait)
        settings = self.settings()
        if method.startswith("apps."):
            token = "app_token"
        else:
            token = "bot_token"
        response = await self.http.post(
            f"{settings.api_url.rstrip('/')}/{method}",
            headers={"Authorization": f"Bearer {getattr(settings, token)}"},
            data={k: _field(v) for k, v in params.items() if v not in ("", None)},
        )
        answer = answer_of(response)
        if answer.get("ok"):
            return _without_broken_messages(answer)
        after = retry_after(response)
        if after:
            self._held_until[limit] = trio.current_time() + after
            raise TryLater(f"Slack is rate-limiting {method}.", after)
        code = redact(str(answer.get("error") or f"HTTP {response.status_code}"))
        if code in _BAD_TOKEN:
            raise BadToken(f"Slack refused the {token.replace('_', ' ')} ({code}).")
        if code in _PASSING or "error" not in answer or response.status_code >= 429:
            raise TryLater(f"Slack could not take {method} ({code}).")
        raise Refused(method, code)

    async def pages(
        self, method: str, key: str, most: int | None = None, **params: Any
    ) -> list[Json]:
        """A whole listing, or its first `most` items. A pause between pages is waited out."""
        items: list[Json] = []
        cursor = ""
        while most is None or len(items) < most:
            try:
                page = await self.call(
                    method, cursor=cursor, limit=min(most or PAGE, PAGE), **params
                )
            except TryLater as error:
                if not (cursor and error.after):  # Starting over would meet the same limit.
                    raise
                await trio.sleep(error.after)
                continue
            items += page.get(key) or ()
            cursor = page.get("response_metadata", {}).get("next_cursor")
            if not cursor:
                break
        return items[:most]

    async def messages(
        self, channel: str, thread: str = "", most: int | None = None, **params: Any
    ) -> list[Json]:
        """A channel's top level, or a thread with its root, oldest first."""
        if thread:
            method = "conversations.replies"
        else:
            method = "conversations.history"
        found = await self.pages(
            method,
            "messages",
            most,
            channel=channel,
            ts=thread,
            include_all_metadata=True,
            **params,
        )
        return sorted(
            {m["ts"]: m for m in found}.values(), key=lambda message: order(message["ts"])
        )


def is_message(message: object) -> bool:
    """Whether this has the timestamps by which a message is ordered, stored and answered."""
    if not isinstance(message, dict):
        return False
    ts = message.get("ts")
    stamps = (ts, message.get("thread_ts") or ts, message.get("latest_reply") or ts)
    return all(isinstance(stamp, str) and _TS.fullmatch(stamp) for stamp in stamps)


def _without_broken_messages(answer: Json) -> Json:
    """One broken entry would otherwise fail every reading of its channel's history."""
    listed = answer.get("messages")
    if not isinstance(listed, list) or all(map(is_message, listed)):
        return answer
    log.warning("Messages with no valid timestamp were left out of Slack's history")
    return answer | {"messages": list(filter(is_message, listed))}


def _field(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def order(ts: str) -> tuple[int, str]:
    """A timestamp's place in time. It has more digits than a float keeps."""
    seconds, _, fraction = ts.partition(".")
    return int(seconds), fraction.ljust(6, "0")
