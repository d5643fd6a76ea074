"""The gateway half of the loopback Discord."""

import itertools
import json
import time
from urllib.parse import parse_qs, urlsplit

from wsproto import events

from tests.support.socket_mode import Socket

GUILD_MESSAGES = 1 << 9
DIRECT_MESSAGES = 1 << 12
MESSAGE_CONTENT = 1 << 15


class Close(Exception):
    """Ends a socket with this code."""


class Link(Socket):
    def __init__(self, request):
        super().__init__(request)
        self.session = None
        self.client_code = None
        self.heard_at = []

    def close(self, code):
        self._write(events.CloseConnection(code))

    def _write(self, event):
        if isinstance(event, events.CloseConnection):
            self.client_code = event.code  # An answer to the client's close repeats its code.
        super()._write(event)


class Session:
    def __init__(self, id, intents):
        self.id = id
        self.intents = intents
        self.events = []
        self.link = None

    def dispatch(self, name, data):
        frame = {"op": 0, "t": name, "s": len(self.events) + 1, "d": data}
        self.events.append(json.loads(json.dumps(frame)))
        if self.link:
            self.link.send(**frame)


class Gateway:
    """An event goes to each session, and is kept only for that session's resume."""

    def __init__(self, api, lock):
        self.heartbeat_ms = 41_250
        self.identify_every = 5.0
        self.remaining = 1000
        self.may_read_content = True  # The switch on the application's Bot page.
        self.refuses_resumes = False
        self.sessions = {}
        self.links = []
        self.opened = 0
        self.identifies = 0
        self.resumes = 0
        self.beats = []
        self.violations = []  # What no client should ever do.
        self._api = api
        self._lock = lock
        self._ids = itertools.count(1)
        self._identified_at = float("-inf")

    @property
    def is_live(self):
        return any(session.link for session in list(self.sessions.values()))

    def dispatch(self, name, data):
        with self._lock:
            for session in self.sessions.values():
                if name != "MESSAGE_CREATE":
                    session.dispatch(name, data)
                elif session.intents & (GUILD_MESSAGES if "guild_id" in data else DIRECT_MESSAGES):
                    session.dispatch(name, self._as_seen_by(session, data))

    def _as_seen_by(self, session, message):
        if session.intents & MESSAGE_CONTENT or "guild_id" not in message:
            return message
        return self._api.without_content(message)

    def drop(self):
        for link in list(self.links):
            link.drop()

    def close(self, code):
        for link in list(self.links):
            link.close(code)

    def send(self, op, data=None):
        for link in list(self.links):
            link.send(op=op, d=data, s=None, t=None)

    def expire(self):
        """End every session, as an outage of more than a few minutes does."""
        with self._lock:
            self.sessions.clear()
            self.drop()

    def attach(self, request):
        request.close_connection = True
        address = urlsplit(request.path)
        query = parse_qs(address.query)
        link = Link(request)
        self.links.append(link)
        self.opened += 1
        try:
            if query.get("v") != ["10"] or query.get("encoding") != ["json"]:
                raise Close(4012)
            link.send(op=10, d={"heartbeat_interval": self.heartbeat_ms}, s=None, t=None)
            for frame in link.frames():
                with self._lock:
                    self._hear(link, frame, address.path)
        except Close as close:
            if close.args[0] not in (4000, 4004, 4014):
                self.violations.append(close.args[0])
            link.close(close.args[0])
            for _ in link.frames():
                pass
        with self._lock:
            self.links.remove(link)
            if link.session and link.session.link is link:
                link.session.link = None
                if link.client_code in (1000, 1001):
                    self.sessions.pop(link.session.id, None)

    def _hear(self, link, frame, path):
        now = time.monotonic()
        link.heard_at = [at for at in link.heard_at if at > now - 60] + [now]
        if len(link.heard_at) > 120:
            raise Close(4008)
        if len(json.dumps(frame)) > 4096:
            raise Close(4002)
        match frame:
            case {"op": 1, "d": int() | None as sequence}:
                self.beats.append(sequence)
                link.send(op=11, d=None, s=None, t=None)
            case {"op": 2 | 6} if link.session:
                raise Close(4005)
            case {"op": 2 | 6, "d": {"token": token}} if token != self._api.token:
                raise Close(4004)
            case {"op": 2, "d": {"intents": int(intents), "properties": {"os": _, "browser": _}}}:
                self._identify(link, intents, now)
            case {"op": 6, "d": {"session_id": id, "seq": int(sequence)}}:
                self._resume(link, id, sequence, path)
            case {"op": 1 | 2 | 6}:
                raise Close(4002)
            case {"op": 3 | 4 | 8}:
                if not link.session:
                    raise Close(4003)
            case _:
                raise Close(4001)

    def _identify(self, link, intents, now):
        self.identifies += 1
        self.remaining -= 1
        if self.remaining < 0:
            self.violations.append("the token was reset")
            self._api.token = "reset"
            raise Close(4004)
        if intents & MESSAGE_CONTENT and not self.may_read_content:
            raise Close(4014)
        if now - self._identified_at < self.identify_every:
            link.send(op=9, d=False, s=None, t=None)
            self.violations.append(f"identified again after {now - self._identified_at:.3f} s")
            return
        self._identified_at = now
        session = Session(f"session-{next(self._ids)}", intents)
        self.sessions[session.id] = link.session = session
        session.link = link
        servers = self._api.servers()
        ready = {
            "v": 10,
            "user": self._api.me,
            "application": {"id": self._api.application, "flags": 0},
            "session_id": session.id,
            "resume_gateway_url": f"{self._api.socket_url}/resume",
            "guilds": [{"id": server["id"], "unavailable": True} for server in servers],
        }
        session.dispatch("READY", ready)
        for server in servers:
            session.dispatch("GUILD_CREATE", server)

    def _resume(self, link, id, sequence, path):
        self.resumes += 1
        if self.refuses_resumes:
            raise Close(4000)
        session = self.sessions.get(id)
        if session is None or not path.startswith("/resume"):
            link.send(op=9, d=False, s=None, t=None)
            return
        if sequence > len(session.events):
            raise Close(4007)
        link.session = session
        session.link = link
        for frame in session.events[sequence:]:
            if frame["t"] != "RESUMED":
                link.send(**frame)
        session.dispatch("RESUMED", {})
