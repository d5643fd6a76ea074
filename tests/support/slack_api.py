"""A loopback Slack, Web API and Socket Mode, that refuses what the real one refuses."""

import copy
import itertools
import re
import time
from collections import defaultdict
from decimal import Decimal
from urllib.parse import urlsplit

from tests.support.chat_server import ChatServer, Refusal, nested, parameters
from tests.support.socket_mode import SocketMode

BOT_TOKEN, APP_TOKEN = "xoxb-" + "b" * 30, "xapp-" + "a" * 30
BOT, OWNER, GUEST = "U0BOT", "U01", "U02"
OTHER_APP = "U0APP"  # The bot user of another app.
GENERAL, RANDOM, DM = "C01", "C02", "D01"
TAKES_JSON = re.compile(r"chat\.|reactions\.|conversations\.open")
PAGE = 15  # Short pages are normal.


def check_message(text, blocks, updating=False):
    """Raise what Slack would. A long post fails too, where Slack would cut it up as it likes."""
    if not text.strip() and not blocks:
        raise Refusal("no_text")
    if len(text.encode() if updating else text) > 4000:
        raise Refusal("msg_too_long")
    markdown = "".join(block["text"] for block in blocks if block["type"] == "markdown")
    if len(blocks) > 50 or len(markdown) > 12_000 or not all(map(_is_valid, blocks)):
        raise Refusal("invalid_blocks")


def _is_valid(block):
    match block:
        case {"type": "section", "text": {"text": text}}:
            return 1 <= len(text) <= 3000
        case {"type": "actions", "elements": buttons}:
            sized = all(len(b["text"]["text"]) <= 75 and len(b["value"]) <= 2000 for b in buttons)
            return sized and 1 <= len({b["action_id"] for b in buttons}) == len(buttons) <= 25
    return block["type"] == "markdown"


class SlackApi(ChatServer):
    def __init__(self, burst=None):
        super().__init__(burst)
        self.sockets = SocketMode()
        self.users = {BOT: "Enso", OWNER: "Owner", GUEST: "Guest"}
        self.channels = {GENERAL: "general", RANDOM: "random"}
        self.outside = set()  # Channels that the bot is not in.
        self.messages = defaultdict(list)  # By channel, thread replies included.
        self.ephemeral, self.deleted = [], []
        self.files = {}  # id -> (name, bytes)
        self.redirects = {}  # A file's id -> where its download is sent instead.
        self.refuses_markdown = False
        self.missing_scopes = set()
        self._ids, self._last = itertools.count(1), 0

    def config(self):
        """The keys for `Enso.configure` that bind #general and the owner's DM."""
        slack = {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN, "api_url": f"{self.url}/api"}
        bindings = {f"slack:{GENERAL}": "default", f"slack:dm:{OWNER}": "default"}
        return {"transports": {"slack": slack}, "bindings": bindings}

    def __exit__(self, *exc):
        self.sockets.drop()
        super().__exit__(*exc)

    # What people do.

    def say(self, text, channel=DM, user=OWNER, thread=None, **fields):
        """Post as a person, and return the ts."""
        subtype = {"subtype": "file_share"} if "files" in fields else {}
        with self._changed:
            return self._post(channel, thread, {"user": user, "text": text, **subtype, **fields})[
                "ts"
            ]

    def edit(self, ts, text, channel=DM):
        with self._changed:
            message = self._find(channel, ts)
            earlier = dict(message)
            message |= {"text": text, "edited": {"user": message["user"], "ts": self._ts()}}
            changed = {"type": "message", "subtype": "message_changed", "hidden": True}
            both = {"message": dict(message), "previous_message": earlier}
            self.announce(channel, changed | both | {"ts": self._ts()})

    def announce(self, channel, message):
        """Send the events for a message: in a channel, a mention makes two."""
        event = message | {"channel": channel, "event_ts": message["ts"]}
        self.event(event | {"channel_type": "im" if channel[0] == "D" else "channel"})
        if f"<@{BOT}>" in message.get("text", "") and channel[0] != "D":
            self.event(event | {"type": "app_mention"})

    def event(self, event):
        payload = {"type": "event_callback", "event_id": f"Ev{next(self._ids)}", "event": event}
        self.sockets.push("events_api", payload)

    def file(self, name, data, **fields):
        self.files[id := f"F{next(self._ids)}"] = (name, data)
        return self._file(id) | fields

    def buttons(self):
        """The buttons now showing: label -> (channel, message, button)."""
        return {
            button["text"]["text"]: (channel, message, button)
            for channel, messages in list(self.messages.items())
            for message in list(messages)
            for block in message.get("blocks", ())
            for button in block.get("elements", ())
        }

    def press(self, label, user=OWNER):
        channel, message, button = self.buttons()[label]
        who = {"user": {"id": user}, "channel": {"id": channel}, "message": message}
        self.sockets.push("interactive", {"type": "block_actions", "actions": [button], **who})

    def posts(self, channel=DM, thread=None):
        """What the bot has said, without its notes; in one thread if that is given."""
        return [
            message
            for message in list(self.messages[channel])
            if message.get("user") == BOT and thread in (None, message.get("thread_ts"))
            if message.get("metadata", {}).get("event_type") != "enso_note"
        ]

    def replies(self, channel=DM, thread=None):
        return [message["text"] for message in self.posts(channel, thread)]

    # The wire.

    def route(self, request, body):
        url = urlsplit(request.path)
        _, kind, name, *_ = url.path.split("/")
        if kind == "link":
            return self.sockets.attach(request, parameters(request, b"").get("ticket"))
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if kind in ("files-pri", "files-tmb"):
            return self._download(request, name, token)
        if kind == "upload":
            self.files[name] = (self.files[name][0], body)
            return request.reply(200, b"OK", "text/plain")
        params = parameters(request, body, TAKES_JSON.match(name))
        token = params.pop("token", token)
        return self.serve(request, name, params, lambda: self._answer(name, token, params))

    def _download(self, request, id, token):
        self.calls.append(("download", {"id": id}))
        if id in self.redirects:
            return request.reply(302, b"", headers={"Location": self.redirects[id]})
        if token != BOT_TOKEN or "files:read" in self.missing_scopes:
            return request.reply(200, b"<html>Sign in</html>", "text/html; charset=utf-8")
        name, data = self.files[id]
        return request.reply(200, data, "text/html" if name.endswith(".html") else "image/png")

    def _answer(self, method, token, params):
        try:
            if "." not in method or not (act := getattr(self, method.replace(".", "_"), None)):
                raise Refusal("unknown_method")
            if token not in (BOT_TOKEN, APP_TOKEN):
                raise Refusal("invalid_auth" if token else "not_authed")
            if (token == APP_TOKEN) != method.startswith("apps."):
                raise Refusal("not_allowed_token_type")
            with self._changed:
                return 200, {"ok": True, **copy.deepcopy(act(**params))}, {}
        except Refusal as refusal:
            if refusal.args[0] == "ratelimited":
                return 429, self.too_many(1), {"Retry-After": 1}
            return 200, {"ok": False, "error": refusal.args[0]}, {}

    def too_many(self, after):
        return {"ok": False, "error": "ratelimited"}

    def auth_test(self):
        return {"user_id": BOT, "user": "enso", "bot_id": "B01", "team": "Test", "team_id": "T01"}

    def apps_connections_open(self):
        return {"url": f"{self.url.replace('http', 'ws')}/link/?ticket={self.sockets.ticket()}"}

    def chat_postMessage(self, channel, text="", blocks=(), thread_ts=None, metadata=None, **_):
        blocks, metadata = self._checked(text, blocks), nested(metadata)
        if self.over_rate(self._joined(channel)):
            raise Refusal("ratelimited")
        message = {"user": BOT, "bot_id": "B01", "text": text, "blocks": blocks}
        if metadata and "." not in metadata["event_type"]:
            message["metadata"] = metadata
        return {"channel": channel, "ts": self._post(channel, thread_ts, message)["ts"]}

    def chat_postEphemeral(self, channel, user, text, thread_ts=None):
        self.ephemeral.append({"channel": self._joined(channel), "user": user, "text": text})
        return {}

    def chat_update(self, channel, ts, text="", blocks=None):
        if (message := self._find(channel, ts))["user"] != BOT:
            raise Refusal("cant_update_message")
        checked = self._checked(text, blocks or (), updating=True)
        message |= {"text": text} if blocks is None else {"text": text, "blocks": checked}
        changed = {"type": "message", "subtype": "message_changed", "hidden": True}
        self.announce(channel, changed | {"ts": self._ts(), "message": message})
        return {"channel": channel, "ts": ts}

    def chat_delete(self, channel, ts):
        if (message := self._find(channel, ts))["user"] != BOT:
            raise Refusal("cant_delete_message")
        self.messages[channel].remove(message)
        self.deleted.append(ts)
        return {}

    def reactions_add(self, channel, timestamp, name):
        if name in (reactions := self._find(channel, timestamp).setdefault("reactions", [])):
            raise Refusal("already_reacted")
        reactions.append(name)
        return {}

    def reactions_remove(self, channel, timestamp, name):
        if name not in (reactions := self._find(channel, timestamp).get("reactions", [])):
            raise Refusal("no_reaction")
        reactions.remove(name)
        return {}

    def conversations_history(self, channel=None, **window):
        said = self.messages[self._joined(channel)]
        top = [
            message for message in said if message.get("thread_ts", message["ts"]) == message["ts"]
        ]
        return self._window([], top[::-1], **window)

    def conversations_replies(self, channel=None, ts=None, **window):
        root = self._find(channel, ts, "thread_not_found")
        replies = [m for m in self.messages[channel] if m.get("thread_ts") == ts and m is not root]
        return self._window([root], replies, **window)

    def conversations_open(self, users):
        if users not in self.users:
            raise Refusal("user_not_found")
        return {"channel": {"id": f"D{users[1:]}"}}

    def conversations_info(self, channel=None):
        if channel not in self.channels:
            raise Refusal("channel_not_found")
        return {"channel": {"id": channel, "name": self.channels[channel]}}

    def conversations_list(self, types=None, exclude_archived=None, **paging):
        return _page("channels", [{"id": k, "name": v} for k, v in self.channels.items()], **paging)

    def users_info(self, user=None):
        if user == OTHER_APP:
            return {"user": {"id": user, "name": "monitor", "is_bot": True}}
        if not (name := self.users.get(user)):
            raise Refusal("user_not_found")
        return {
            "user": {
                "id": user,
                "name": name.split()[0].lower(),
                "real_name": name,
                "is_bot": user == BOT,
            }
        }

    def users_list(self, **paging):
        return _page("members", [self.users_info(id)["user"] for id in self.users], **paging)

    def files_info(self, file=None):
        if file not in self.files:
            raise Refusal("file_not_found")
        return {"file": self._file(file)}

    def files_getUploadURLExternal(self, filename=None, length=0):
        if not filename or int(length) < 1:
            raise Refusal("invalid_arguments")
        self.files[id := f"F{next(self._ids)}"] = (filename, b"")
        return {"file_id": id, "upload_url": f"{self.url}/upload/{id}"}

    def files_completeUploadExternal(self, files, channel_id, thread_ts=None, initial_comment=""):
        shared = [self.files_info(each["id"])["file"] for each in nested(files)]
        if not all(file["size"] for file in shared):
            raise Refusal("file_not_found")
        message = {"user": BOT, "text": initial_comment, "files": shared}
        self._post(self._joined(channel_id), thread_ts, message)
        return {"files": shared}

    def _checked(self, text, blocks, updating=False):
        check_message(text, blocks := nested(blocks), updating)
        if self.refuses_markdown and any(block["type"] == "markdown" for block in blocks):
            raise Refusal("invalid_blocks")
        return list(blocks)

    def _post(self, channel, thread, fields):
        message = {"type": "message", "ts": self._ts(), **fields}
        if thread:
            root = self._find(channel, thread, "thread_not_found")
            replies = root.get("reply_count", 0) + 1
            root |= {"thread_ts": thread, "reply_count": replies, "latest_reply": message["ts"]}
            message |= {"thread_ts": thread, "parent_user_id": root.get("user")}
        self.messages[channel].append(message)
        self.announce(channel, message)
        return message

    def _ts(self):
        self._last = max(self._last + 1, time.time_ns() // 1000)
        return f"{self._last // 10**6}.{self._last % 10**6:06}"

    def _joined(self, channel):
        if (
            channel not in self.channels
            and f"U{(channel or '').removeprefix('D')}" not in self.users
        ):
            raise Refusal("channel_not_found")
        if channel in self.outside:
            raise Refusal("not_in_channel")
        return channel

    def _find(self, channel, ts, error="message_not_found"):
        for message in self.messages[self._joined(channel)]:
            if message["ts"] == ts:
                return message
        raise Refusal(error)

    def _window(
        self, always, said, oldest=0, latest="inf", inclusive="", include_all_metadata="", **paging
    ):
        if "history" in self.missing_scopes:
            raise Refusal("missing_scope")
        ends = (Decimal(oldest), Decimal(latest))
        said = [m for m in said if ends[0] <= Decimal(m["ts"]) <= ends[1]]
        if inclusive not in ("1", "true"):
            said = [m for m in said if Decimal(m["ts"]) not in ends]
        said = always + said
        if include_all_metadata not in ("1", "true"):
            said = [{k: v for k, v in message.items() if k != "metadata"} for message in said]
        return _page("messages", said, **paging)

    def _file(self, id):
        name, data = self.files[id]
        url = f"{self.url}/files-pri/{id}/download"
        return {"id": id, "name": name, "size": len(data), "url_private_download": url}


def _page(key, items, cursor="", limit=100):
    end = (start := int(cursor or 0)) + min(int(limit), PAGE)
    more = str(end) if end < len(items) else ""
    return {key: items[start:end], "response_metadata": {"next_cursor": more}}
