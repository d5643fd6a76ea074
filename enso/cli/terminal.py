"""The terminal's end of a conversation."""

import re
import signal
import sys
import termios
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from enso.cli.kit import echo, report, wants_json
from enso.cli.outside import refuse_in_sandbox
from enso.core import client
from enso.core.errors import EnsoError
from enso.core.text import printable
from enso.home.paths import Home

if TYPE_CHECKING:
    from enso.engine.env import Mode

PROMPT = "> "
ANSWER_PROMPT = "Your answer: "
_DENIAL = re.compile(r"no[ ,.:;!]", re.IGNORECASE)  # With words for the agent.
_ANSWERS = {
    "y": "Allow",
    "yes": "Allow",
    "n": "Deny",
    "no": "Deny",
    "a": "Always",
    "always": "Always",
}


def ask_once(workspace: str, text: str, repo: str | None = None) -> None:
    home = Home.locate()
    replies = []
    as_json = wants_json()
    attended = _is_attended()

    def show(event: dict[str, Any]) -> None:
        if event["kind"] == "message":
            replies.append(event["text"])
            if not as_json:
                echo(event["text"])
        elif attended:
            _put_question(home, workspace, event)

    if home.maintenance.exists():
        from enso.service import gate

        gate.hold_message(home)
    with _service(home, "reply"):
        _choose_repository(home, workspace, repo)
        try:
            said = {"workspace": workspace, "text": text, "attended": attended}
            result = _send(home, "chat.ask", show, **said)
        except client.ServiceGone:
            if replies[-1:] != ["Restarting."]:
                raise
            result = {"ok": True, "state": "handled"}
    if result["ok"] or replies:
        unanswered = ""
    else:
        unanswered = f"The turn was {result['state']}."
    failure = {} if result["ok"] else {"error": unanswered or replies[-1]}
    report({**result, **failure, "replies": replies}, unanswered, ok=result["ok"])


def converse(workspace: str, repo: str | None = None) -> None:
    home = Home.locate()
    with _service(home, "chat"):
        home.workspace(workspace)
        _choose_repository(home, workspace, repo)
        screen = Screen(workspace)
        threading.Thread(target=_listen, args=(home, workspace, screen), daemon=True).start()
        screen.ready.wait(10)
        while (text := screen.read()) is not None:
            try:
                _answer(home, workspace, screen.question, text)
            except EnsoError as error:
                echo(f"Not sent: {error}", err=True)


def _choose_repository(home: Home, workspace: str, repo: str | None) -> None:
    """Send `/repo`. If that fails, nothing more is said, as it would run in the wrong folder."""
    if repo is None:
        return
    events: list[dict[str, Any]] = []
    result = _send(home, "chat.ask", events.append, workspace=workspace, text=f"/repo {repo}")
    said = [printable(each["text"]) for each in events if each["kind"] == "message"]
    refusal = said.pop() if said and not result["ok"] else "The repository was not chosen."
    for text in said:
        echo(text, err=True)
    if not result["ok"]:
        raise EnsoError(refusal)


@contextmanager
def attending() -> Iterator[client.OnEvent | None]:
    """Yields what puts a run's questions to the person at this terminal, if there is one."""
    home = Home.locate()
    if not _is_attended() or not home.config.exists() or home.maintenance.exists():
        yield None
        return

    def show(event: dict[str, Any]) -> None:
        if event["kind"] == "message":
            echo(event["text"], err=True)
        else:
            _put_question(home, event["workspace"], event)

    with _service(home, "reply"):  # The answer goes back through a service's socket.
        yield show


def _is_attended() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def _put_question(home: Home, workspace: str, event: dict[str, Any]) -> None:
    if len(event.get("buttons", ())) < 2:
        return
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before it does not answer it.
    echo(event["text"], err=True)
    choices = _choices(event)
    default = "n" if choices else None
    while True:
        typed = click.prompt(
            _prompt_of(event), default, show_default=False, prompt_suffix="", err=True
        )
        if _chosen(choices, typed) or _DENIAL.match(typed) or (typed.strip() and not choices):
            break
    verdict = _answer(home, workspace, event, typed)
    if verdict:
        echo(verdict, err=True)


def _answer(home: Home, workspace: str, question: dict[str, Any], typed: str) -> str:
    """Send a line that was typed at this question's prompt, if any. Returns a press's verdict."""
    data = _chosen(_choices(question), typed)
    if data:
        return str(_send(home, "chat.press", None, workspace=workspace, data=data))
    if typed.strip():
        said = {"workspace": workspace, "text": typed, "question": question.get("id", "")}
        _send(home, "chat.say", None, **said)
    return ""


def _choices(event: dict[str, Any]) -> dict[str, str]:
    """A question's buttons, by the first word of their label. Other events have none."""
    buttons = {each["label"].partition(":")[0]: each["data"] for each in event.get("buttons", ())}
    if "Allow" in buttons:
        return buttons
    return {}


def _chosen(choices: dict[str, str], typed: str) -> str | None:
    """The data of the button that these words stand for, if any."""
    label = _ANSWERS.get(typed.strip().lower(), "")
    return choices.get(label)


def _prompt_of(question: dict[str, Any]) -> str:
    choices = _choices(question)
    if "Always" in choices:
        return "Allow? [y/n/always] "
    if choices:
        return "Allow? [y/n] "
    return ANSWER_PROMPT if question else PROMPT


class Screen:
    """Prints replies above the line being typed, and the status of a turn just over it."""

    def __init__(self, workspace: str) -> None:
        import readline

        from rich.console import Console

        self.ready = threading.Event()
        self._workspace = workspace
        self._typed = readline.get_line_buffer
        self._console = Console()
        self._status = ""  # The line above the prompt, while there is one.
        self._status_id = ""
        self._busy = False
        self._open: dict[str, dict[str, Any]] = {}  # The questions that await a verdict, by id.
        self.question: dict[str, Any] = {}  # The one that was asked when the line was begun.

    def read(self) -> str | None:
        """The next message, or None to leave. Ctrl-C stops a running turn, and otherwise leaves."""
        self.question = self._newest_question()
        try:
            text = input(_prompt_of(self.question))
        except (EOFError, KeyboardInterrupt) as key:
            echo()
            if self._busy and isinstance(key, KeyboardInterrupt):
                text = "/stop"
            else:
                text = "/exit"
        self._status = ""
        self._busy = bool(text.strip())
        if text.strip().lower() in ("/exit", "/quit"):
            return None
        return text

    def show(self, event: dict[str, Any]) -> None:
        from enso.cli.replies import print_reply

        if event["kind"] == "ready":
            if not self.ready.is_set():
                title = f"Enso · {self._workspace} · {event['agent']}"
                self._print_dim(f"{title}\n/help lists commands; Ctrl-D leaves.")
            self.ready.set()
            self._open = {}  # A restart has denied them.
            return
        is_plain_note = event["kind"] == "note" and not event["buttons"]
        if is_plain_note and not event["text"] and event["id"] != self._status_id:
            return  # It has been printed, and cannot be taken back.
        text = printable(event["text"])
        sys.stdout.write("\r\x1b[K" + ("\x1b[A\x1b[K" if self._status else ""))
        if event["kind"] == "message":
            self._status = ""
            self._busy = False
            print_reply(self._console, text)
        elif len(event["buttons"]) > 1:
            self._status = ""
            self._open.pop(event["id"], None)
            self._open[event["id"]] = event
        elif event["id"] in self._open:
            del self._open[event["id"]]
            self._status = ""
            self._print_dim(text.rpartition("\n")[2])
        elif is_plain_note and text:
            self._status = ""
            self._print_dim(text)
        else:
            self._status = self._on_one_line(text)
            self._status_id = event["id"]
            if self._status:
                self._busy = True
                self._print_dim(self._status)
        newest = self._newest_question()
        if newest and text and not self._status:  # It stays the last thing above the prompt.
            echo(printable(newest["text"]))
        typed = self._typed()
        if typed.endswith("\n"):
            typed = ""
        if not typed:
            self.question = newest
        sys.stdout.write(_prompt_of(self.question) + typed)
        sys.stdout.flush()

    def _newest_question(self) -> dict[str, Any]:
        return next(reversed(self._open.copy().values()), {})

    def _on_one_line(self, status: str) -> str:
        """A status that is too wide keeps its heading and its end, where the newest words are."""
        heading, _, rest = status.partition("\n")
        rest = rest.replace("\n", " · ")
        room = max(10, self._console.width - len(heading) - len(" · …"))
        if len(rest) > room:
            rest = f"…{rest[-room:]}"
        return " · ".join(filter(None, [heading, rest]))

    def _print_dim(self, text: str) -> None:
        self._console.print(
            text, style="dim", markup=False, highlight=False, no_wrap=True, overflow="ellipsis"
        )


def _listen(home: Home, workspace: str, screen: Screen) -> None:
    while True:  # The service may restart; what it says meanwhile waits in the outbox.
        with suppress(EnsoError):
            _send(home, "chat.listen", screen.show, workspace=workspace)
        time.sleep(0.3)


def _send(home: Home, operation: str, on_event: client.OnEvent | None, **args: Any) -> Any:
    try:
        return client.send(home.socket, client.request_for(operation, args), on_event)
    except client.NoService:
        raise EnsoError("Enso has stopped.", hint="Run enso chat again.") from None


@contextmanager
def _service(home: Home, mode: "Mode") -> Iterator[None]:
    """Make sure that a service is running during the block, in this process if need be."""
    refuse_in_sandbox()
    for sig in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(sig, lambda *_: sys.exit(1))  # Unwinds, so that ours stops in order.
    with ExitStack() as stack:
        for _ in range(150):
            with suppress(client.NoService, client.ServiceGone):
                client.send(home.socket, client.request_for("service.status", {}))
                break
            from enso.service import run

            with suppress(run.AlreadyRunning):  # It is starting or stopping: look again.
                stack.enter_context(run.service_in_thread(home, mode))
                break
            time.sleep(0.2)
        yield
