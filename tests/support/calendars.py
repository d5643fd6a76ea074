"""Radicale on loopback, and iCalendar text to fill it with."""

import io
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from urllib.parse import unquote

import httpx

from tests.support.harness import PATIENCE, until
from tests.support.loopback import Loopback
from tests.support.webhooks import free_port

USER = "me"
PASSWORD = "calendar-app-password"
NAMED = """<c:mkcalendar xmlns:d="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"><d:set><d:prop>
<d:displayname>{}</d:displayname></d:prop></d:set></c:mkcalendar>"""


def vevent(title, *lines, uid=None):
    head = [f"UID:{uid or title}", "DTSTAMP:20300101T000000Z", f"SUMMARY:{title}"]
    return "\r\n".join(["BEGIN:VEVENT", *head, *lines, "END:VEVENT"])


def ics(*parts):
    return "\r\n".join(
        ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:test", *parts, "END:VCALENDAR\r\n"]
    )


def settings(folder):
    folder.mkdir()
    (folder / "users").write_text(f"{USER}:{PASSWORD}\n")
    auth = {"type": "htpasswd", "htpasswd_encryption": "plain", "delay": "0"}
    return {
        "auth": auth | {"htpasswd_filename": str(folder / "users")},
        "storage": {"filesystem_folder": str(folder / "data")},
    }


class Phone:
    """The owner's calendar app, which talks to the server behind Enso's back."""

    def __init__(self, url, verify=False):
        self.url = url
        self._options = {"auth": (USER, PASSWORD), "verify": verify, "trust_env": False}
        self.make_calendar("Private")

    def send(self, method, path, text=""):
        url = f"{self.url}/{USER}/{path}"
        return httpx.request(method, url, content=text, **self._options).raise_for_status().text

    def make_calendar(self, name):
        self.send("MKCALENDAR", f"{name.lower()}/", NAMED.format(name))

    def put(self, name, *events):
        self.send("PUT", f"private/{name}.ics", ics(*events))

    def everything(self):
        return self.send("GET", "private/").replace("\r\n ", "")


class Server(Loopback):
    """Notes each request, and answers with what `routes` has for its path.

    `before` is called with each request first. `is_silent` makes the server hang.
    """

    def __init__(self):
        self.requests = []
        self.routes = {}
        self.before = lambda request: None
        self.is_silent = False
        self._closed = threading.Event()

    def __enter__(self):
        super().__enter__()
        handler = self._server.RequestHandlerClass
        for method in ("PROPFIND", "REPORT", "OPTIONS", "MKCALENDAR"):
            setattr(handler, f"do_{method}", handler.serve)
        return self

    def __exit__(self, *exc):
        self._closed.set()
        super().__exit__(*exc)

    def handle(self, request, body):
        self.requests.append((request.command, request.path, request.headers))
        self.before(request)
        if self.is_silent:
            self._closed.wait(PATIENCE)
        else:
            request.reply(*self.routes.get(request.path) or self.answer(request, body))

    def answer(self, request, body):
        return 404, b""

    def writes(self):
        return [each for each in self.requests if each[0] in ("PUT", "DELETE")]


class Radicale(Server):
    """Radicale's own application in this process, where a test can come between two requests."""

    def __init__(self, folder):
        import radicale

        super().__init__()
        configuration = radicale.config.load()
        configuration.update(settings(folder), "test", privileged=True)
        self._application = radicale.Application(configuration)

    def answer(self, request, body):
        environ = {f"HTTP_{k.upper().replace('-', '_')}": v for k, v in request.headers.items()}
        environ |= {
            "REQUEST_METHOD": request.command,
            "PATH_INFO": unquote(request.path),
            "CONTENT_LENGTH": str(len(body)),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "SERVER_NAME": self.address,
            "SERVER_PORT": str(self._server.server_port),
            "SERVER_PROTOCOL": request.request_version,
            "wsgi.url_scheme": "http",
            "wsgi.input": io.BytesIO(body),
            "wsgi.errors": io.StringIO(),
        }
        started = []
        data = b"".join(self._application(environ, lambda *head: started.extend(head)))
        headers = {name: value for name, value in started[1] if name != "Content-Length"}
        return int(started[0][:3]), data, headers.pop("Content-Type", "text/plain"), headers


@contextmanager
def radicale_with_tls(folder, authority):
    """Run the Radicale program with a certificate from a `trustme.CA`, and yield a `Phone`."""
    sections = settings(folder)
    pem = folder / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    port = free_port()
    sections["server"] = {"hosts": f"127.0.0.1:{port}", "ssl": True, "certificate": pem, "key": pem}
    with (folder / "config").open("w") as file:
        for name, values in sections.items():
            print(f"[{name}]", *(f"{k} = {v}" for k, v in values.items()), sep="\n", file=file)
    context = ssl.create_default_context()
    authority.configure_trust(context)
    argv = [sys.executable, "-m", "radicale", "--config", folder / "config"]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:

        def listens():
            assert process.poll() is None, "Radicale exited"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            until(listens)
            yield Phone(f"https://127.0.0.1:{port}", context)
        finally:
            process.kill()
