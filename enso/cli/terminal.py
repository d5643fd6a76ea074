"""The terminal's end of a conversation."""

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from enso.cli.kit import echo, report, wants_json
from enso.core import client
from enso.core.errors import EnsoError
from enso.core.text import printable
from enso.home.paths import Home

if TYPE_CHECKING:
    from enso.engine.env import Mode

PROMPT = "> "
ANSWER_PROMPT = "Your answer: "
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
                data = _chosen(screen.choices, text)
                if data:
                    _send(home, "chat.press", None, workspace=workspace, data=data)
                elif text.strip():
                    _send(home, "chat.say", None, workspace=workspace, text=text)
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
    choices = _choices(event)
    if _is_from_the_agent(event):
        echo(event["text"], err=True)
        typed = click.prompt(ANSWER_PROMPT, prompt_suffix="", value_proc=_not_blank, err=True)
        _send(home, "chat.say", None, workspace=workspace, text=typed)
    if not choices:
        return
    echo(event["text"], err=True)
    data = None
    while data is None:
        typed = click.prompt(
            _question(choices), "n", show_default=False, prompt_suffix="", err=True
        )
        data = _chosen(choices, typed)
    echo(_send(home, "chat.press", None, workspace=workspace, data=data), err=True)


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


def _is_from_the_agent(event: dict[str, Any]) -> bool:
    """Whether it is the agent's own question or plan, which an ordinary message answers."""
    return len(event.get("buttons", ())) > 1 and not _choices(event)


def _not_blank(typed: str) -> str:
    if not typed.strip():
        raise click.UsageError("Type an answer.")
    return typed


def _question(choices: dict[str, str]) -> str:
    if "Always" in choices:
        return "Allow? [y/n/always] "
    return "Allow? [y/n] "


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
        self._questions: set[str] = set()  # The notes that have yet to get their verdict.
        self.choices: dict[str, str] = {}  # The buttons of the open question.
        self._asking = ""  # The note of the open question, of whichever kind.

    def read(self) -> str | None:
        """The next message, or None to leave. Ctrl-C stops a running turn, and otherwise leaves."""
        try:
            text = input(PROMPT)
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
            # A restart has denied them.
            self._questions = set()
            self.choices = {}
            self._asking = ""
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
            self.choices = _choices(event)
            self._asking = event["id"]
            self._questions.add(event["id"])
            echo(text)
        elif event["id"] in self._questions:
            self._questions.remove(event["id"])
            self._status = ""
            if event["id"] == self._asking:
                self.choices = {}
                self._asking = ""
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
        typed = self._typed()
        sys.stdout.write(self._prompt() + ("" if typed.endswith("\n") else typed))
        sys.stdout.flush()

    def _prompt(self) -> str:
        if self.choices:
            return _question(self.choices)
        if self._asking:
            return ANSWER_PROMPT
        return PROMPT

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
