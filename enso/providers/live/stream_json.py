"""Claude Code's stream-json input."""

import math

import trio
from attrs import evolve

from enso.providers.base import Launch, Provider
from enso.providers.live.dialect import Dialect, Message, question

# How long after a result the CLI may still begin another pass for the same turn.
STEER_PATIENCE = 10.0
BACKGROUND_PATIENCE = 2.0


class StreamJson(Dialect):
    """A turn may hold several passes, each from an `init` to a `result`.

    A steer that just missed one pass starts the next, and so does a background command's end.
    """

    def __init__(self, provider: Provider, launch: Launch) -> None:
        super().__init__(provider, launch)
        ours = ["--input-format", "stream-json", "--replay-user-messages"]
        if launch.asks and not any("--permission-prompt-tool" in arg for arg in launch.args):
            ours += ["--permission-prompt-tool", "stdio"]
        self.command = provider.command(evolve(launch, args=[*ours, *launch.args]))
        self._turn: trio.CancelScope | None = None  # The turn ends at its deadline.
        self._unread: list[str] = []  # Steers that the CLI has not echoed yet.
        self._background: list[object] | None = None  # None until the turn starts any.
        self._passing = False

    async def take(self, prompt: str) -> None:
        self._unread, self._background, self._passing = [], None, True
        self._say(prompt)
        self.audience.underway.set()
        with trio.CancelScope() as self._turn:
            await trio.sleep_forever()

    async def steer(self, text: str) -> bool:
        if self._turn is None or self._turn.cancel_called:
            return False
        self._unread.append(text)
        self._say(text)
        self._plan_end()
        return True

    def hear(self, message: Message) -> None:
        for event in self.provider.events(message):
            self.audience.tell(event)
        match message:
            case {"type": "control_request", "request_id": id, "request": dict(request)}:
                self._asked(id, request)
            case {"type": "user", "message": {"content": str(text)}}:
                self._unread = [steer for steer in self._unread if steer not in text]
            case {"type": "system", "subtype": "background_tasks_changed", "tasks": list(tasks)}:
                self._background = tasks
                self._plan_end()
            case {"type": "result", "is_error": True} if self._turn:
                self._turn.cancel()
            case {"type": "result"} | {"type": "system", "subtype": "init"}:
                self._passing = message["type"] != "result"
                self._plan_end()

    def _plan_end(self) -> None:
        if self._turn is None:
            return
        if self._passing or self._background:
            self._turn.deadline = math.inf
        elif self._unread or self._background is not None:
            patience = STEER_PATIENCE if self._unread else BACKGROUND_PATIENCE
            self._turn.deadline = trio.current_time() + patience
        else:
            self._turn.cancel()

    def _say(self, text: str) -> None:
        self.write({"type": "user", "message": {"role": "user", "content": text}})

    def _asked(self, id: object, request: Message) -> None:
        def respond(subtype: str, **body: object) -> None:
            response = {"subtype": subtype, "request_id": id, **body}
            self.write({"type": "control_response", "response": response})

        def answer(allowed: bool, why: str = "The user did not allow this call.") -> None:
            allow = {"behavior": "allow", "updatedInput": request.get("input")}
            respond("success", response=allow if allowed else {"behavior": "deny", "message": why})

        match request:
            case {"subtype": "can_use_tool", "tool_name": "AskUserQuestion"}:
                answer(False, "This chat has no forms. Ask the question in your reply.")
            case {"subtype": "can_use_tool", "tool_name": str(tool)}:
                self.audience.ask(question(tool, request.get("input")), answer)
            case _:
                respond("error", error="Enso does not handle this request.")
