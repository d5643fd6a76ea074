"""The Socket Mode half of the loopback Slack."""

import itertools
import json
import socket
import threading
from contextlib import suppress

from wsproto import ConnectionType, WSConnection, events
from wsproto.utilities import LocalProtocolError


class Socket:
    def __init__(self, request):
        self.deaf = False  # Open, but answering nothing, as after a laptop's sleep.
        self.retiring = False
        self._raw, self._lock = request.connection, threading.RLock()
        self._protocol = WSConnection(ConnectionType.SERVER)
        headers = [(name.encode(), value.encode()) for name, value in request.headers.items()]
        self._protocol.initiate_upgrade_connection(headers, request.path)
        list(self._protocol.events())
        self._write(events.AcceptConnection())

    def send(self, **frame):
        self._write(events.TextMessage(json.dumps(frame)))

    def drop(self):
        with suppress(OSError):
            self._raw.shutdown(socket.SHUT_RDWR)

    def frames(self):
        with suppress(OSError):
            while data := self._raw.recv(65536):
                with self._lock:
                    self._protocol.receive_data(data)
                    heard = [] if self.deaf else list(self._protocol.events())
                for event in heard:
                    if isinstance(event, events.TextMessage):
                        yield json.loads(event.data)
                    elif isinstance(event, events.Ping | events.CloseConnection):
                        self._write(event.response())

    def _write(self, event):
        with self._lock, suppress(OSError, LocalProtocolError):
            if not self.deaf:
                self._raw.sendall(self._protocol.send(event))


class SocketMode:
    """Each envelope goes to one socket. One that is not acknowledged comes again only on `retry`,
    so leaving that out is an outage longer than Slack's five minutes."""

    def __init__(self):
        self.open = []
        self.opened = 0
        self.unacknowledged = {}
        self._tickets = set()
        self._ids = itertools.count(1)

    def ticket(self):
        self._tickets.add(ticket := f"ticket-{next(self._ids)}")
        return ticket

    def attach(self, request, ticket):
        request.close_connection = True
        if ticket not in self._tickets or len(self.open) >= 10:
            return request.reply(401, {})
        self._tickets.remove(ticket)
        link = Socket(request)
        with link._lock:  # Listed before the client can know of it, and yet hello goes first.
            self.open.append(link)
            self.opened += 1
            link.send(type="hello", num_connections=len(self.open))
        for frame in link.frames():
            self.unacknowledged.pop(frame.get("envelope_id"), None)
        return self.open.remove(link)

    def push(self, kind, payload, attempt=0):
        id = f"envelope-{next(self._ids)}"
        self.unacknowledged[id] = (kind, payload, attempt)
        for link in sorted(self.open, key=lambda link: not link.retiring)[-1:]:
            link.send(envelope_id=id, type=kind, payload=payload, retry_attempt=attempt)

    def retry(self):
        for id in list(self.unacknowledged):
            if waiting := self.unacknowledged.pop(id, None):
                self.push(*waiting[:2], waiting[2] + 1)

    def refresh(self):
        for link in list(self.open):
            link.retiring = True
            link.send(type="disconnect", reason="refresh_requested")

    def drop(self):
        for link in list(self.open):
            link.drop()
