"""Servers that pass bytes on to another loopback port: SOCKS5 and CONNECT proxies, and TLS."""

import base64
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress


class Relay:
    """Subclasses implement `serve(client)`. With `tls`, a client must first shake hands."""

    def __init__(self, tls=None):
        self.accepted = 0
        self._tls = tls

    def __enter__(self):
        relay = self

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads = True
            request_queue_size = 64

            def verify_request(self, client, address):
                relay.accepted += 1
                return True

            def finish_request(self, client, address):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                with suppress(OSError):
                    if relay._tls:
                        client = relay._tls.wrap_socket(client, server_side=True)
                    with client:
                        relay.serve(client)

        self._server = Server(("127.0.0.1", 0), None)
        self.port = self._server.server_address[1]
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc):
        self._server.shutdown()
        self._server.server_close()


class TlsFront(Relay):
    """Puts a `Loopback` server behind TLS, and changes its `url` to match."""

    def __init__(self, server, tls):
        super().__init__(tls)
        self._behind = server
        self._behind_port = int(server.url.rpartition(":")[2])

    def __enter__(self):
        super().__enter__()
        self._behind.url = f"https://localhost:{self.port}"
        return self

    def serve(self, client):
        splice(client, self._behind_port)


class Proxy(Relay):
    """Demands `credentials`, a (user, password) pair, if given. It reaches only localhost."""

    def __init__(self, credentials=None, tls=None):
        super().__init__(tls)
        self.credentials = credentials
        self.tunnels = []  # The port of each connection that it made.


class SocksProxy(Proxy):
    def serve(self, client):
        if receive(client, 1) != b"\x05":
            return
        method = b"\x02" if self.credentials else b"\x00"
        if method not in receive_counted(client):
            client.sendall(b"\x05\xff")
            return
        client.sendall(b"\x05" + method)
        if self.credentials:
            receive(client, 1)
            given = (receive_counted(client).decode(), receive_counted(client).decode())
            if given != self.credentials:
                client.sendall(b"\x01\x01")
                return
            client.sendall(b"\x01\x00")
        connect_by_name = b"\x05\x01\x00\x03"
        if receive(client, 4) != connect_by_name or receive_counted(client) != b"localhost":
            client.sendall(b"\x05\x02\x00\x01" + bytes(6))
            return
        port = int.from_bytes(receive(client, 2))
        self.tunnels.append(port)
        client.sendall(b"\x05\x00\x00\x01" + bytes(6))
        splice(client, port)


class ConnectProxy(Proxy):
    def serve(self, client):
        head = receive(client, 1)
        while head.startswith(b"C") and not head.endswith(b"\r\n\r\n"):
            head += receive(client, 1)
        if not head.startswith(b"CONNECT localhost:"):
            client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            return
        if self.credentials:
            expected = base64.b64encode(":".join(self.credentials).encode())
            if b"\r\nProxy-Authorization: Basic " + expected + b"\r\n" not in head:
                client.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
                return
        port = int(head.split()[1].partition(b":")[2])
        self.tunnels.append(port)
        client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        splice(client, port)


class Silent(Relay):
    """Accepts and never answers, like the local end of an SSH tunnel that has died."""

    hung_up = 0

    def serve(self, client):
        while client.recv(4096):
            pass
        self.hung_up += 1


def receive(client, size):
    data = b""
    while len(data) < size:
        more = client.recv(size - len(data))
        if not more:
            raise ConnectionError
        data += more
    return data


def receive_counted(client):
    """A field that begins with its length."""
    return receive(client, receive(client, 1)[0])


def splice(client, port):
    """Copy both ways until one side closes. One thread does both, as a TLS socket needs."""
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        other = {client: server, server: client}
        while True:
            for source in select.select(list(other), [], [])[0]:
                data = source.recv(65536)  # More than a TLS record, so that none stays buffered.
                if not data:
                    return
                other[source].sendall(data)


def server_context(authority, name="localhost"):
    """A server's TLS context, with a certificate from a `trustme.CA`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context
