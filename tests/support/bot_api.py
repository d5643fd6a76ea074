"""A loopback Telegram Bot API that refuses what the real one refuses."""

import itertools
import json
import threading

from tests.support.loopback import Loopback

TOKEN = "1234567:" + "t" * 35
OWNER = 42


class Refusal(Exception):
    pass


class BotApi(Loopback):
    def __init__(self):
        self.sent = []  # Every sendMessage, with its message_id.
        self.deleted = []
        self.pending = []
        self._ids = itertools.count(1)
        self._changed = threading.Condition()

    def config(self):
        """The keys for `Enso.configure` that bind the owner's chat to the default workspace."""
        telegram = {"bot_token": TOKEN, "api_url": self.url, "allowed_users": [OWNER]}
        return {"transports": {"telegram": telegram}, "bindings": {f"telegram:{OWNER}": "default"}}

    def say(self, text, user=OWNER, message_id=None):
        message = {
            "message_id": message_id or next(self._ids),
            "from": {"id": user, "first_name": "Owner"},
            "chat": {"id": user, "type": "private"},
            "text": text,
        }
        with self._changed:
            self.pending.append({"update_id": next(self._ids), "message": message})
            self._changed.notify_all()
        return message["message_id"]

    def replies(self, chat=OWNER):
        """The texts that notified this chat, so not status messages."""
        loud = (sent for sent in self.sent if not sent.get("disable_notification"))
        return [sent["text"] for sent in loud if int(sent["chat_id"]) == chat]

    def handle(self, request, body):
        bot, method = request.path.strip("/").split("/")
        try:
            if bot != f"bot{TOKEN}":
                raise Refusal(401, "Unauthorized")
            if not hasattr(self, method):
                raise Refusal(404, "Not Found")
            request.reply(200, {"ok": True, "result": getattr(self, method)(**json.loads(body))})
        except Refusal as refusal:
            code, why = refusal.args
            request.reply(code, {"ok": False, "error_code": code, "description": why})

    def getUpdates(self, allowed_updates, offset=0, timeout=0):
        with self._changed:
            self.pending = [update for update in self.pending if update["update_id"] >= offset]
            self._changed.wait_for(lambda: self.pending, min(timeout, 50))
            return self.pending[:100]

    def sendMessage(self, **message):
        self._check(message["text"])
        self.sent.append(sent := message | {"message_id": next(self._ids)})
        return sent

    def editMessageText(self, chat_id, message_id, text):
        self._check(text)
        return True

    def deleteMessage(self, chat_id, message_id):
        self.deleted.append(message_id)
        return True

    def _check(self, text):
        if not text.strip():
            raise Refusal(400, "Bad Request: message text is empty")
        if len(text) > 4096:
            raise Refusal(400, "Bad Request: message is too long")
