"""A real Dovecot on loopback, from a scratch folder. What it sends goes to a sink of ours."""

import grp
import itertools
import os
import pwd
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from pathlib import Path
from tempfile import mkdtemp

import psutil
import trustme
from imapclient import IMAPClient

from tests.support.harness import is_running, until

PASSWORD = 'open "sesame" 7'
NOBODY = 65534
_CONFIG = """
base_dir = {root}/run
state_dir = {root}/run
log_path = {root}/log
protocols = imap submission
listen = 127.0.0.1
hostname = mail.example.org
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
ssl = required
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
auth_failure_delay = 0
mail_location = maildir:{root}/mail/%u
mail_fsync = never
mail_max_userip_connections = 100
mailbox_idle_check_interval = 1s
submission_relay_host = 127.0.0.1
submission_relay_port = {sink}
passdb {{
  driver = passwd-file
  args = scheme=PLAIN {root}/users
  default_fields = nodelay=y
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/mail/%u
}}
namespace inbox {{
  inbox = yes
{folders}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = {imaps}
  }}
}}
service submission-login {{
  chroot =
  inet_listener submission {{
    port = {smtp}
  }}
  inet_listener submissions {{
    port = {smtps}
    ssl = yes
  }}
}}
{extra}
"""
_FOLDER = '  mailbox "{}" {{\n    auto = subscribe\n    special_use = \\{}\n  }}'
_numbers = itertools.count(1)


class Sink(socketserver.StreamRequestHandler):
    """It refuses nobody@, and does as its server's `after_data` says once it has a message."""

    def say(self, line):
        self.wfile.write(line.encode() + b"\r\n")

    def handle(self):
        with suppress(OSError):
            self.converse()

    def converse(self):
        self.say("220 sink")
        recipients = []
        for line in self.rfile:
            if line.startswith(b"RCPT") and b"nobody@" in line:
                self.say("550 5.1.1 No such user")
            elif line.startswith(b"DATA"):
                self.say("354 Go on")
                lines = itertools.takewhile(b".\r\n".__ne__, self.rfile)
                raw = b"".join(each.removeprefix(b".") for each in lines)
                self.server.received.append((recipients, raw))
                if self.server.after_data() == "hang up":
                    return
                self.say("250 Queued")
            else:
                if line.startswith(b"RCPT"):
                    recipients.append(line.decode().partition("<")[2].partition(">")[0])
                self.say("250 OK")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Dovecot:
    def __init__(self, special=None, extra=""):
        self.root = Path(mkdtemp(dir="/tmp"))  # Its sockets need short paths.
        self.ports = {name: free_port() for name in ("imap", "imaps", "smtp", "smtps")}
        self.sink = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Sink)
        self.sink.daemon_threads = True
        threading.Thread(target=self.sink.serve_forever, args=(0.01,), daemon=True).start()
        authority = trustme.CA()
        self.certificate = self.root / "authority.pem"
        authority.cert_pem.write_to_path(self.certificate)
        issued = authority.issue_cert("127.0.0.1")
        issued.private_key_and_cert_chain_pem.write_to_path(self.root / "server.pem")
        if special is None:
            special = {name: name for name in ("Archive", "Drafts", "Junk", "Sent", "Trash")}
        is_root = os.getuid() == 0
        # Dovecot will not serve as root, so root is given another name in a namespace of its own.
        self._prefix = ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"] * is_root
        settings = _CONFIG.format(
            root=self.root,
            user=pwd.getpwuid(NOBODY if is_root else os.getuid()).pw_name,
            group=grp.getgrgid(NOBODY if is_root else os.getgid()).gr_name,
            sink=self.sink.server_address[1],
            folders="\n".join(_FOLDER.format(*each) for each in special.items()),
            extra=extra,
            **self.ports,
        )
        (self.root / "dovecot.conf").write_text(settings)
        names = (f"ada{number}@example.org:{PASSWORD}\n" for number in range(1, 500))
        (self.root / "users").write_text("".join(names))

    def start(self):
        program = shutil.which("dovecot", path=f"{os.defpath}:/usr/sbin:/usr/local/sbin")
        assert program, "install dovecot-imapd and dovecot-submissiond"
        self.process = subprocess.Popen(
            [*self._prefix, program, "-F", "-c", self.root / "dovecot.conf"]
        )

        def listens():
            assert self.process.poll() is None, "Dovecot exited"
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.ports["imap"])):
                return True

        until(listens)

    def stop(self):
        """Its children would serve their clients for a while yet."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.wait()
        for child in children:
            with suppress(psutil.Error):
                child.kill()
        psutil.wait_procs([each for each in children if is_running(each.pid)], timeout=0.2)
        (self.root / "run/master.pid").unlink(missing_ok=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.sink.shutdown()
        self.sink.server_close()
        shutil.rmtree(self.root, ignore_errors=True)

    def new_account(self):
        self.sink.received = []
        self.sink.after_data = lambda: None
        return Inbox(self, f"ada{next(_numbers)}@example.org")


def letter(subject="Hello", text="Hi.", sender="Grace <grace@example.com>", **headers):
    heads = {"From": sender, "To": "ada@example.org", "Subject": subject}
    heads["Message-ID"] = f"<{os.urandom(6).hex()}@example.com>"
    heads |= {name.replace("_", "-"): value for name, value in headers.items()}
    lines = [f"{name}: {value}" for name, value in heads.items()]
    return "\r\n".join([*lines, "", text, ""]).encode()


class Inbox:
    """One account, as its owner's mail app and its correspondents see it."""

    def __init__(self, server, address):
        self.server = server
        self.address = address
        self.maildir = server.root / "mail" / address
        self.settings = {
            "address": address,
            "imap": f"imaps://127.0.0.1:{server.ports['imaps']}",
            "smtp": f"smtps://127.0.0.1:{server.ports['smtps']}",
            "password": PASSWORD,
            "certificate": server.certificate.read_text(),
        }

    @contextmanager
    def app(self, folder="INBOX"):
        context = ssl.create_default_context(cafile=self.server.certificate)
        with IMAPClient("127.0.0.1", self.server.ports["imaps"], ssl_context=context) as client:
            client.login(self.address, PASSWORD)
            client.select_folder(folder)
            yield client

    def deliver(self, *letters, folder="INBOX", flags=(), at=None):
        with self.app() as client:
            for raw in letters:
                client.append(folder, raw, flags, at)

    def raw(self, folder="INBOX"):
        with self.app(folder) as client:
            found = client.fetch(client.search(), ["BODY.PEEK[]"])
        return [each[b"BODY[]"] for each in found.values()]

    def subjects(self, folder="INBOX"):
        return [parsed(raw)["Subject"] for raw in self.raw(folder)]

    def flags(self, folder="INBOX"):
        with self.app(folder) as client:
            found = client.get_flags(client.search())
        return [{flag.decode() for flag in each} - {"\\Recent"} for each in found.values()]

    @property
    def sent(self):
        """What has left, as recipients and a message."""
        return [(to, parsed(raw)) for to, raw in self.server.sink.received]

    def add_to(self, enso, *more, **options):
        servers = ["--imap", self.settings["imap"], "--smtp", self.settings["smtp"]]
        more = more or ("--certificate", self.server.certificate)
        words = ["mail", "add", self.address, *servers, "--password", "-", *more]
        return enso.cli(*words, **{"input": f"{PASSWORD}\n"} | options)


def parsed(raw):
    return message_from_bytes(raw, policy=policy.default)
