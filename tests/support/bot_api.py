"""A loopback Telegram Bot API that refuses what the real one refuses."""

import itertools
import json
import re
import time
from urllib.parse import unquote, urlsplit

from tests.support.chat_server import ChatServer, Refusal, nested, parameters

TOKEN = "1234567:" + "t" * 35
OWNER = 42
ME = {"id": 1234567, "is_bot": True, "first_name": "Enso", "username": "enso_bot"}
NESTED = ("allowed_updates", "caption_entities", "commands", "entities", "reply_markup")
NUMBERS = ("limit", "message_id", "message_thread_id", "offset", "timeout")
ENTITIES = {"blockquote", "bold", "code", "italic", "pre", "strikethrough", "text_link"}


def bad(why):
    return Refusal(400, f"Bad Request: {why}")


def check_text(text, entities=(), limit=4096):
    """Raise what Telegram would. Entities past the hundredth fail too, where it would drop them."""
    if not text.strip():
        raise bad("message text is empty")
    if len(text) > limit:
        raise bad("message is too long" if limit == 4096 else "message caption is too long")
    if len(entities) > 100 or sum(len(e.get("url", "")) + 12 for e in entities) > 9500:
        raise bad("ENTITIES_TOO_LONG")
    seams = {0, *itertools.accumulate(1 + (ord(character) > 0xFFFF) for character in text)}
    for entity in entities:
        ends = {entity["offset"], entity["offset"] + entity["length"]}
        if entity["type"] not in ENTITIES or len(ends) < 2 or not ends <= seams:
            raise bad("can't parse entities")
        if entity["type"] == "text_link" and "." not in (urlsplit(entity["url"]).hostname or ""):
            raise bad(f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL")


class BotApi(ChatServer):
    def __init__(self, burst=None):
        super().__init__(burst)
        self.sent = []  # Every sendMessage as it was sent, with its message_id.
        self.uploads = []  # Every sendDocument and sendPhoto; `file` is (name, bytes).
        self.showing = {}  # The bot's messages as they now are, by id.
        self.deleted = []
        self.answers = {}  # What each press was told.
        self.pending = []  # Unconfirmed updates.
        self.blocked = set()
        self.webhook = False
        self.groups = {}  # By id: each as the `chat` of its messages.
        self.topics = {}  # Names, by chat and topic.
        self.closed = set()  # Topics, by chat and topic.
        self.moved = {}  # The ids of the supergroups that groups have become.
        self.standing = {}  # The bot's status in each group, where it is not "member".
        self.has_privacy_mode = False
        self._files, self._presses = {}, set()
        self._ids = itertools.count(1)
        self._poll, self._allowed = None, None

    def config(self):
        """The keys for `Enso.configure` that bind the owner's chat to the default workspace."""
        telegram = {"bot_token": TOKEN, "api_url": self.url, "allowed_users": [OWNER]}
        return {"transports": {"telegram": telegram}, "bindings": {f"telegram:{OWNER}": "default"}}

    # What people do.

    def say(self, text=None, user=OWNER, message_id=None, chat=None, topic=None, **fields):
        """Send a message and return its id. Giving an earlier id delivers that one again."""
        message = self._message(chat or user, message_id, topic) | {"from": _person(user)}
        if text is not None:
            message["text"] = text
        if text and chat in self.groups:
            message["entities"] = _mentions(text)
        if topic and chat in self.groups:  # Even a message that answers nothing has this.
            created = {"forum_topic_created": {"name": self.topics[chat, topic]}, "from": ME}
            message["reply_to_message"] = self._message(chat, topic, topic) | created
        self.deliver(message=message | fields)
        return message["message_id"]

    def edit(self, message_id, text, user=OWNER, chat=None):
        message = self._message(chat or user, message_id) | {"from": _person(user), "text": text}
        more = {"edit_date": message["date"], "entities": _mentions(text)}
        self.deliver(edited_message=message | more)

    def add_group(self, id, title, kind="supergroup"):
        self.groups[id] = {"id": id, "type": kind, "title": title}
        return id

    def add_topic(self, chat, name, user=OWNER):
        """Create a topic, in a group or a private chat, and return its id."""
        topic = next(self._ids) + 1000
        self.topics[chat, topic] = name
        notice = self._message(chat, topic, topic) | {"forum_topic_created": {"name": name}}
        self.deliver(message=notice | {"from": _person(user)})
        return topic

    def upgrade(self, group, new_id, notices=("to", "from")):
        """Make a group a supergroup, and deliver these of the two notices."""
        self.add_group(new_id, self.groups[group]["title"])
        self.moved[group] = new_id
        for notice in notices:
            if notice == "to":
                self.say(chat=group, migrate_to_chat_id=new_id)
            else:
                self.say(chat=new_id, migrate_from_chat_id=group)

    def file(self, data, **fields):
        """A file to put in a message, as its `document`, its `voice` or one of its `photo`."""
        self._files[id := f"file{next(self._ids)}"] = data
        return {"file_id": id, "file_unique_id": id, "file_size": len(data)} | fields

    def buttons(self):
        """The buttons now showing: label -> (message, data)."""
        return {
            button["text"]: (message, button["callback_data"])
            for message in list(self.showing.values())
            for row in (message.get("reply_markup") or {}).get("inline_keyboard", ())
            for button in row
        }

    def press(self, label, user=OWNER):
        """Press a button that is showing, and return the key of its entry in `answers`."""
        return self.press_data(*self.buttons()[label], user)

    def press_data(self, message, data, user=OWNER):
        self._presses.add(id := str(next(self._ids)))
        shown = self._message(
            message["chat_id"], message["message_id"], message.get("message_thread_id")
        )
        query = {"id": id, "from": _person(user), "message": shown, "data": data}
        self.deliver(callback_query=query | {"chat_instance": "1"})
        return id

    def deliver(self, **update):
        with self._changed:
            if not self._allowed or set(update) <= set(self._allowed):
                self.pending.append({"update_id": next(self._ids), **update})
                self._changed.notify_all()

    def replies(self, chat=OWNER, topic=None):
        """The texts that notified this chat or topic, so not status messages."""
        loud = (sent for sent in list(self.sent) if not sent.get("disable_notification"))
        here = (sent for sent in loud if int(sent["chat_id"]) == chat)
        return [sent["text"] for sent in here if sent.get("message_thread_id") == topic]

    # The wire.

    def route(self, request, body):
        path = unquote(urlsplit(request.path).path)
        if path.startswith(f"/file/bot{TOKEN}/files/"):
            data = self._files.get(path.rpartition("/")[2])
            act = lambda: (404, {}, {}) if data is None else (200, data, {})  # noqa: E731
            return self.serve(request, "download", {}, act)
        bot, _, method = path.strip("/").partition("/")
        params = parameters(request, body)
        params |= {name: nested(params[name]) for name in NESTED + NUMBERS if name in params}
        return self.serve(request, method, params, lambda: self._answer(bot, method, params))

    def _answer(self, bot, method, params):
        try:
            if bot != f"bot{TOKEN}":
                raise Refusal(401, "Unauthorized")
            if not re.fullmatch("[a-z]+[A-Z][a-zA-Z]+", method) or not hasattr(self, method):
                raise Refusal(404, "Not Found")
            with self._changed:
                return 200, {"ok": True, "result": getattr(self, method)(**params)}, {}
        except Refusal as refusal:
            code, why, *parameters = refusal.args
            if code == 429:
                return 429, self.too_many(1), {"Retry-After": 1}
            answer = {"ok": False, "error_code": code, "description": why}
            if parameters:
                answer["parameters"] = parameters[0]
            return code, answer, {}

    def too_many(self, after):
        why = f"Too Many Requests: retry after {after}"
        return {
            "ok": False,
            "error_code": 429,
            "description": why,
            "parameters": {"retry_after": after},
        }

    def getMe(self):
        return ME | {"can_read_all_group_messages": not self.has_privacy_mode}

    def getChatMember(self, chat_id, user_id):
        if int(chat_id) not in self.moved:  # Of the bot itself, a group that has moved still tells.
            self._check_group(int(chat_id))
        return {"user": ME, "status": self.standing.get(int(chat_id), "member")}

    def getChatAdministrators(self, chat_id):
        self._check_group(int(chat_id))
        if self.standing.get(int(chat_id)) == "kicked":
            raise Refusal(403, "Forbidden: bot was kicked from the group chat")
        return [{"user": _person(OWNER), "status": "creator"}]

    def setMyCommands(self, commands):
        if not all(re.fullmatch("[a-z0-9_]{1,32}", each["command"]) for each in commands):
            raise bad("BOT_COMMAND_INVALID")
        return True

    def getUpdates(self, allowed_updates=None, offset=0, timeout=0, limit=100):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        self._allowed = self._allowed if allowed_updates is None else allowed_updates
        self.pending = [update for update in self.pending if update["update_id"] >= offset]
        self._poll = mine = object()
        self._changed.notify_all()
        self._changed.wait_for(lambda: self.pending or self._poll is not mine, min(timeout, 50))
        if self._poll is not mine:
            raise Refusal(409, "Conflict: terminated by other getUpdates request")
        return json.loads(json.dumps(self.pending[:limit]))

    def sendMessage(self, **message):
        check_text(message.get("text", ""), message.get("entities", ()))
        self.sent.append(sent := self._post(message))
        return self._message(sent["chat_id"], sent["message_id"]) | {"text": sent["text"]}

    def sendDocument(self, document, limit=50_000_000, **message):
        if not document[1]:
            raise bad("file must be non-empty")
        if len(document[1]) > limit:
            raise Refusal(413, "Request Entity Too Large")
        if message.get("caption"):
            check_text(message["caption"], message.get("caption_entities", ()), 1024)
        self.uploads.append(sent := self._post(message | {"file": document}))
        return self._message(sent["chat_id"], sent["message_id"])

    def sendPhoto(self, photo, **message):
        if not photo[1].startswith((b"\x89PNG", b"\xff\xd8")):
            raise bad("IMAGE_PROCESS_FAILED")
        return self.sendDocument(photo, 10_000_000, **message, is_photo=True)

    def editMessageText(self, chat_id, message_id, text, reply_markup=None, entities=(), **_):
        check_text(text, entities)
        _check_buttons(reply_markup)
        self._check_group(int(chat_id))
        old = self.showing.get(message_id)
        if not old or int(old["chat_id"]) != int(chat_id):
            raise bad("message to edit not found")
        if (old["text"], old.get("reply_markup")) == (text, reply_markup):
            raise bad("message is not modified")
        self.showing[message_id] = old | {"text": text, "reply_markup": reply_markup}
        return self._message(chat_id, message_id) | {"text": text}

    def deleteMessage(self, chat_id, message_id):
        self._check_group(int(chat_id))
        if not self.showing.pop(message_id, None):
            raise bad("message to delete not found")
        self.deleted.append(message_id)
        return True

    def answerCallbackQuery(self, callback_query_id, text=""):
        if callback_query_id not in self._presses or callback_query_id in self.answers:
            raise bad("query is too old and response timeout expired or query ID is invalid")
        if len(text) > 200:
            raise bad("MESSAGE_TOO_LONG")
        self.answers[callback_query_id] = text
        return True

    def getFile(self, file_id):
        if file_id not in self._files:
            raise bad("invalid file_id")
        if len(self._files[file_id]) > 20 * 1024 * 1024:
            raise bad("file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_path": f"files/{file_id}"}

    def _post(self, message):
        if not re.fullmatch(r"-?\d+", str(message.get("chat_id"))):
            raise bad("chat not found")
        if int(message["chat_id"]) in self.blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        self._check_group(int(message["chat_id"]))
        topic = (int(message["chat_id"]), message.get("message_thread_id"))
        if topic[1] is not None and topic not in self.topics:
            raise bad("message thread not found")
        if topic in self.closed:
            raise bad("TOPIC_CLOSED")
        _check_buttons(message.get("reply_markup"))
        if self.over_rate(int(message["chat_id"])):
            raise Refusal(429, "")
        sent = message | {"message_id": next(self._ids)}
        self.showing[sent["message_id"]] = sent
        return sent

    def _check_group(self, chat):
        if chat in self.moved:
            why = "Bad Request: group chat was upgraded to a supergroup chat"
            raise Refusal(400, why, {"migrate_to_chat_id": self.moved[chat]})
        if chat < 0 and chat not in self.groups:
            raise bad("chat not found")

    def _message(self, chat, id, topic=None):
        where = self.groups.get(int(chat)) or {"id": int(chat), "type": "private"}
        message = {"message_id": id or next(self._ids), "date": int(time.time()), "chat": where}
        if topic:
            message |= {"message_thread_id": topic, "is_topic_message": True}
        return message


def _mentions(text):
    def units(part):
        return len(part.encode("utf-16-le")) // 2

    return [
        {"type": "mention", "offset": units(text[: found.start()]), "length": units(found[0])}
        for found in re.finditer(r"(?<!\S)@\w+", text)
    ]


def _person(id):
    return {"id": id, "is_bot": False, "first_name": "Owner"}


def _check_buttons(markup):
    for row in (markup or {}).get("inline_keyboard", ()):
        if not all(1 <= len(button["callback_data"].encode()) <= 64 for button in row):
            raise bad("BUTTON_DATA_INVALID")
