"""A loopback Discord that refuses what the real one refuses."""

import copy
import json
import re
import time
from datetime import datetime
from urllib.parse import unquote, urlsplit

from tests.support.chat_server import Refusal, parameters
from tests.support.discord_world import BOT, NO_EMBEDS, OWNER, DiscordWorld, person

NONCE_SECONDS = 180
ROUTES = {
    r"GET /users/@me": "get_me",
    r"GET /oauth2/applications/@me": "get_application",
    r"GET /gateway/bot": "get_gateway",
    r"GET /guilds/(\d+)/roles": "get_roles",
    r"GET /channels/(\d+)": "get_channel",
    r"GET /channels/(\d+)/messages": "history",
    r"GET /channels/(\d+)/messages/(\d+)": "get_message",
    r"POST /channels/(\d+)/messages": "send",
    r"PATCH /channels/(\d+)/messages/(\d+)": "edit",
    r"DELETE /channels/(\d+)/messages/(\d+)": "delete",
    r"POST /channels/(\d+)/messages/(\d+)/threads": "start_thread",
    r"GET /channels/(\d+)/threads/archived/public": "public_archive",
    r"GET /channels/(\d+)/users/@me/threads/archived/private": "private_archive",
    r"POST /users/@me/channels": "open_dm",
    r"PUT /applications/(\d+)/commands": "set_commands",
    r"POST /interactions/(\d+)/([\w-]+)/callback": "callback",
    r"PATCH /webhooks/(\d+)/([\w-]+)/messages/@original": "edit_answer",
}


def invalid(why):
    return Refusal(400, 50035, f"Invalid Form Body: {why}")


def check_message(body, has_file=False):
    content = body.get("content") or ""
    embeds = body.get("embeds") or []
    if len(content) > 2000 or any(len(each.get("description", "")) > 4096 for each in embeds):
        raise invalid("too long")
    if not (content.strip() or embeds or has_file):
        raise Refusal(400, 50006, "Cannot send an empty message")
    if len(str(body.get("nonce", ""))) > 25:
        raise invalid("nonce")
    rows = [row["components"] for row in body.get("components") or ()]
    buttons = [button for row in rows for button in row]
    ids = {button["custom_id"] for button in buttons if 1 <= len(button["custom_id"]) <= 100}
    if len(rows) > 5 or not all(1 <= len(row) <= 5 for row in rows) or len(ids) < len(buttons):
        raise invalid("components")
    if not all(len(each["label"]) <= 80 and 1 <= each["style"] <= 4 for each in buttons):
        raise invalid("button")


class DiscordApi(DiscordWorld):
    """The HTTP API to that world."""

    def route(self, request, body):
        path = unquote(urlsplit(request.path).path)
        if request.headers.get("upgrade", "").lower() == "websocket":
            return self.gateway.attach(request)
        if path.startswith("/attachments/"):
            return self.serve(request, "download", {}, lambda: self._download(request, path))
        call = f"{request.command} {path.removeprefix('/api/v10')}"
        for pattern, method in ROUTES.items():
            if found := re.fullmatch(pattern, call):
                params = _parameters(request, body)
                act = lambda: self._answer(request, method, found.groups(), params)  # noqa: B023, E731
                return self.serve(request, method, params, act)
        return request.reply(404, {"code": 0, "message": "404: Not Found"})

    def _download(self, request, path):
        if "authorization" in request.headers:
            self.gateway.violations.append("the token was sent with a download")
        data = self.files.get(path.split("/")[2])
        if data is None or not request.path.endswith(f"?ex={self.signature}"):
            return 404, b"This content is no longer available.", {}
        return 200, data, {}

    def _answer(self, request, method, ids, params):
        try:
            if method not in ("callback", "edit_answer"):  # Their address is their credential.
                self._check_caller(request.headers)
            with self._changed:
                result = copy.deepcopy(getattr(self, method)(*ids, **params))
        except Refusal as refusal:
            status, code, why = refusal.args
            if status == 429:
                return 429, self.too_many(1), {"Retry-After": 1, "Via": "1.1 loopback"}
            return status, {"code": code, "message": why}, {}
        if result is None:
            return 204, b"", {}
        return 200, result, {}

    def _check_caller(self, headers):
        if not re.match(r"DiscordBot \(https://\S+ \S+\)", headers.get("user-agent", "")):
            raise Refusal(403, 40333, "internal network error")
        if headers.get("authorization") != f"Bot {self.token}":
            raise Refusal(401, 0, "401: Unauthorized")

    def too_many(self, after):
        return {"message": "You are being rate limited.", "retry_after": after, "global": False}

    def get_me(self):
        return self.me

    def get_application(self):
        about = {"id": self.application, "name": "Enso", "description": "", "icon": None}
        about |= {"bot_public": False, "bot_require_code_grant": False, "verify_key": ""}
        return about | {"owner": person(OWNER), "flags": self.gateway.may_read_content << 19}

    def get_gateway(self, **_):
        limit = {"total": 1000, "remaining": self.gateway.remaining, "max_concurrency": 1}
        limit["reset_after"] = 3_600_000
        return {"url": self.socket_url, "shards": 1, "session_start_limit": limit}

    def history(self, channel, limit=50, after=None, before=None):
        self.get_channel(channel)
        limit = int(limit)
        if not 1 <= limit <= 100 or (after and before):
            raise invalid("limit")
        if (channel, "history") in self.denied:
            return []
        said = self.messages[channel]
        if after:
            page = [each for each in said if int(each["id"]) > int(after)][:limit]
        else:
            page = [each for each in said if not before or int(each["id"]) < int(before)][-limit:]
        if "guild_id" in self.channels[channel] and not self.gateway.may_read_content:
            page = [self.without_content(each) for each in page]
        return [self._signed(each) for each in reversed(page)]

    def public_archive(self, channel, before=None, limit=50):
        before = before and datetime.fromisoformat(before)
        return self._archive_page(channel, 11, _archived_at, before, limit)

    def private_archive(self, channel, before=None, limit=50):
        if self.get_channel(channel)["type"] != 0:
            raise Refusal(400, 50024, "Cannot execute action on this channel type")
        before = before and int(before)
        return self._archive_page(channel, 12, lambda thread: int(thread["id"]), before, limit)

    def _archive_page(self, channel, type, order, before, limit):
        if self.get_channel(channel)["type"] not in (0, 5, 15, 16):
            raise Refusal(400, 50024, "Cannot execute action on this channel type")
        if (channel, "history") in self.denied:
            raise Refusal(403, 50001, "Missing Access")
        threads = [
            each
            for each in self.channels.values()
            if (each["type"], each.get("parent_id")) == (type, channel)
            if each["thread_metadata"]["archived"] and (not before or order(each) < before)
        ]
        page = sorted(threads, key=order, reverse=True)[: min(int(limit), 10)]
        return {"threads": page, "members": [], "has_more": len(page) < len(threads)}

    def without_content(self, message):
        """A server's message as it is given to a bot that lacks the intent."""
        if self.me in message["mentions"] or message["author"] == self.me:
            return message
        return message | {"content": "", "attachments": [], "embeds": []}

    def get_message(self, channel, id):
        return self._signed(self._find(channel, id))

    def send(self, channel, upload=None, **body):
        self.get_channel(channel)
        check_message(body, has_file=bool(upload))
        earlier, at = self.nonces.get(body.get("nonce"), (None, 0))
        if earlier and body.get("enforce_nonce") and time.monotonic() - at < NONCE_SECONDS:
            return self._find(channel, earlier)
        files = []
        if upload:
            if [each["filename"] for each in body.get("attachments", ())] != [upload[0]]:
                raise invalid("attachments")
            if len(upload[1]) > 10 * 2**20:
                raise Refusal(413, 40005, "Request entity too large")
            files = [self.file(*upload)]
        if self.over_rate(channel):
            raise Refusal(429, 0, "")
        fields = {"author": self.me, "content": "", "attachments": files} | self._shown(body)
        message = self._add(channel, fields)
        self._check_embeds(message)
        self.sent.append(dict(message))
        if body.get("nonce"):
            self.nonces[body["nonce"]] = (message["id"], time.monotonic())
        return message

    def edit(self, channel, id, **body):
        message = self._find(channel, id)
        if message["author"] != self.me:
            raise Refusal(403, 50005, "Cannot edit a message authored by another user")
        check_message(message | body, has_file=bool(message["attachments"]))
        shown = self._shown(body)
        if "flags" in shown:  # No other flag can be changed.
            shown["flags"] = message["flags"] & ~NO_EMBEDS | shown["flags"] & NO_EMBEDS
        message.update(shown)
        self._check_embeds(message)
        return message

    def delete(self, channel, id):
        self.messages[channel].remove(self._find(channel, id))

    def start_thread(self, channel, id, name, **_):
        self._find(channel, id)
        if (channel, "threads") in self.denied:
            raise Refusal(403, 50013, "Missing Permissions")
        if self.channels[channel]["type"] != 0:
            raise Refusal(400, 50024, "Cannot execute action on this channel type")
        if id in self.channels:
            raise Refusal(400, 160004, "A thread has already been created for this message")
        if not 1 <= len(name) <= 100:
            raise invalid("name")
        return self.channels[self.thread(channel, id, BOT, name)]

    def open_dm(self, recipient_id):
        if str(recipient_id) not in self.people:
            raise Refusal(400, 50033, "Invalid Recipient(s)")
        return self.channels[self.dm(str(recipient_id))]

    def set_commands(self, application, items):
        if application != self.application:
            raise Refusal(403, 50001, "Missing Access")
        for each in [*items, *(option for item in items for option in item.get("options", ()))]:
            is_named = re.fullmatch("[a-z0-9_-]{1,32}", each["name"])
            if not is_named or not 1 <= len(each["description"]) <= 100:
                raise invalid("command")
        known = {"application_id": application, "type": 1}
        self.commands = [known | each | {"id": self._new_id()} for each in items]
        return self.commands

    def callback(self, id, token, type, data=None, with_response=None):
        if self._interactions.get(token) != id:
            raise Refusal(404, 10062, "Unknown interaction")
        if id in self.answers:
            raise Refusal(400, 40060, "Interaction has already been acknowledged.")
        if type not in (4, 5, 6, 7):
            raise invalid("type")
        self.answers[id] = self._shown(data or {}).get("content")
        return {"interaction": {"id": id, "type": type}} if with_response else None

    def edit_answer(self, application, token, **body):
        id = self._interactions.get(token)
        if application != self.application or id not in self.answers:
            raise Refusal(404, 10015, "Unknown Webhook")
        check_message(body)
        self._check_embeds({"flags": 0, "embeds": []} | body)
        self.answers[id] = self._shown(body)["content"]
        return {"id": id, "content": self.answers[id]}

    def _check_embeds(self, message):
        """The flag that keeps Discord from fetching a link also hides the bot's own embeds."""
        if message["flags"] & NO_EMBEDS:
            if message["embeds"]:
                self.gateway.violations.append("an embed is hidden")
        elif re.search(r"https?\\?://", message["content"]):
            self.gateway.violations.append(f"a link may be fetched: {message['content']}")

    def _signed(self, message):
        return json.loads(re.sub(r"\?ex=\d+", f"?ex={self.signature}", json.dumps(message)))

    def _shown(self, body):
        """The fields that a call sets. Without `allowed_mentions`, every mention pings."""
        shown = {key: body[key] for key in ("embeds", "components", "flags") if key in body}
        if body.get("content") is not None:
            shown["content"] = body["content"].strip()
            may_ping = body.get("allowed_mentions", {"parse": True}).get("parse")
            if may_ping and re.search(r"@everyone|@here|<@[!&]?\d+>", body["content"]):
                self.pings.append(body["content"])
        return shown


def _archived_at(thread):
    return datetime.fromisoformat(thread["thread_metadata"]["archive_timestamp"])


def _parameters(request, body):
    if request.command == "PUT":
        return {"items": json.loads(body)}
    params = parameters(request, body)
    if "payload_json" in params:
        return json.loads(params["payload_json"]) | {"upload": params["files[0]"]}
    return params
