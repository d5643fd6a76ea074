"""What the loopback Slack and Telegram share: reading requests, rate limits, and planned faults."""

import email.policy
import json
import threading
import time
from collections import defaultdict, deque
from urllib.parse import parse_qsl, urlsplit

from tests.support.loopback import Loopback

# Faults besides an HTTP status.
DROP = "drop"  # The connection closes before the call acts.
LOSE_ANSWER = "lose answer"  # It closes after.


class Refusal(Exception):
    pass


class ChatServer(Loopback):
    """With `burst`, a chat takes that many messages at once and then one a second."""

    def __init__(self, burst=None):
        self.calls = []  # (method, params) of every call, failed ones included.
        self.throttled = 0  # Messages refused for their rate.
        self.chaos = lambda method: None  # May name a fault for any call.
        self.before = lambda method, params: None  # May block, to hold a call in flight.
        self._burst, self._buckets = burst, {}
        self._planned = defaultdict(deque)
        self._changed = threading.Condition()

    def fail(self, method, fault, times=1, after=1):
        """Have the next calls meet a fault. A 429 asks for a pause of `after` seconds."""
        self._planned[method] += [(fault, after)] * times

    def heal(self):
        self._planned.clear()

    def called(self, method):
        return [params for name, params in self.calls if name == method]

    def handle(self, request, body):
        if len(body) == int(request.headers.get("content-length", 0)):  # Else the client died.
            self.route(request, body)

    def serve(self, request, method, params, act):
        """Answer with `act()`'s (status, body, headers), unless a fault is due."""
        self.calls.append((method, params))
        self.before(method, params)
        planned = self._planned[method]
        fault, after = planned.popleft() if planned else (self.chaos(method), 1)
        if fault in (DROP, LOSE_ANSWER):
            if fault == LOSE_ANSWER:
                act()
            request.close_connection = True
        elif fault == 429:
            request.reply(429, self.too_many(after), headers={"Retry-After": after})
        elif fault:
            request.reply(fault, b"<html>Trouble at the gateway</html>", "text/html")
        else:
            status, body, headers = act()
            request.reply(status, body, headers=headers)

    def over_rate(self, chat):
        if self._burst is None:
            return False
        tokens, at = self._buckets.get(chat, (self._burst, 0))
        tokens = min(self._burst, tokens + (now := time.monotonic()) - at)
        self._buckets[chat] = (tokens - (tokens >= 1), now)
        self.throttled += tokens < 1
        return tokens < 1


def parameters(request, body, json_too=True):
    """The query and the body. A multipart file is (name, bytes)."""
    params, kind = dict(parse_qsl(urlsplit(request.path).query)), request.headers.get_content_type()
    if kind == "application/json" and json_too:
        params |= json.loads(body or "{}")
    elif kind == "application/x-www-form-urlencoded":
        params |= parse_qsl(body.decode(), keep_blank_values=True)
    elif kind == "multipart/form-data":
        head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
        for part in email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts():
            data, file = part.get_payload(decode=True), part.get_filename()
            name = part.get_param("name", header="content-disposition")
            params[name] = (file, data) if file else data.decode()
    return params


def nested(value):
    """Outside a JSON body, a nested value is a JSON string."""
    return json.loads(value) if isinstance(value, str) else value
