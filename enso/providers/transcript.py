"""Folding a provider's events into an outcome."""

from datetime import datetime
from typing import assert_never

from attrs import Factory, astuple, define

from enso.core.redact import hide_secrets
from enso.core.text import well_formed
from enso.providers import resets
from enso.providers.failures import classify, explain
from enso.providers.launch import Cli, Launch
from enso.providers.model import (
    Announced,
    BackgroundCommands,
    Consulting,
    ContextUsed,
    Event,
    Failed,
    FailureKind,
    FailureSignalled,
    Finished,
    HostBlocked,
    LimitResets,
    Outcome,
    PathsAllowed,
    Refused,
    Retrying,
    Said,
    Session,
    SessionSeen,
    Spent,
    SpentSoFar,
    ToolUsed,
    Usage,
    Working,
    Writing,
)

MAX_REPLY = 1024 * 1024  # Characters.
MAX_NARRATION = 200


def is_narration(text: str) -> bool:
    """Whether a message before a tool call only announces it, as "Let me look." does."""
    return len(text) <= MAX_NARRATION and "\n" not in text


@define
class Answer:
    """The agent's messages, less the narration between its tool calls."""

    _kept: list[str] = Factory(list)  # The substance from before the last tool call.
    _latest: list[str] = Factory(list)  # All since then.
    _last: str = ""
    _size: int = 0

    def add(self, said: Said) -> None:
        text = said.text.strip()
        if not text or self._size > MAX_REPLY:
            return
        if said.summary and self._repeats(text):
            return
        self._latest.append(text)
        self._last = text
        self._size += len(text)

    def tool_called(self) -> None:
        for text in self._latest:
            if is_narration(text):
                self._size -= len(text)
            else:
                self._kept.append(text)
        self._latest = []

    def keep(self, text: str) -> None:
        """Add words that stay in the answer, however short they are and whatever follows."""
        self._kept += [*self._latest, text]
        self._latest = []

    def text(self, *, complete: bool) -> str:
        """If a `complete` turn had nothing but narration, its last words are all there is."""
        whole = "\n\n".join(self._kept + self._latest)
        if complete and not whole:
            return self._last
        if len(whole) > MAX_REPLY:
            return f"{whole[:MAX_REPLY]}\n\n(Cut at {MAX_REPLY:,} characters.)"
        return whole

    def _repeats(self, summary: str) -> bool:
        """A result is the last message, or the last few joined in some way."""
        said = "".join("".join(self._kept + self._latest).split())
        return summary == self._last or said.endswith("".join(summary.split()))


@define
class Transcript:
    provider: Cli
    launch: Launch
    earlier: Usage  # The session's running totals before this turn.
    failure: Failed | None = None
    _answer: Answer = Factory(Answer)
    _signalled: FailureKind | None = None
    _resets_at: datetime | None = None
    _session_ids: set[str] = Factory(set)
    _steps: Usage = Usage()
    _totals: Usage | None = None
    _unsettled: dict[str, Usage] = Factory(dict)
    _tool_ran: bool = False
    _context: ContextUsed = ContextUsed()

    def add(self, event: Event) -> None:
        match event:
            case SessionSeen(session):
                self._session_ids.add(session)
            case Said(text, is_for_reply=True):
                self._answer.keep(text.strip())
            case Said():
                self._answer.add(event)
            case Announced(text):
                if text:
                    self._answer.keep(text)
            case ToolUsed():
                self._tool_ran = True
                self._answer.tool_called()
            case Spent(step, totals):
                self._steps += step
                if totals != Usage():
                    self._totals = totals
                if any(astuple(step)):
                    self._unsettled.clear()
            case SpentSoFar(request, usage):
                self._unsettled[request] = usage
            case ContextUsed(tokens, window):
                before = self._context
                self._context = ContextUsed(tokens or before.tokens, window or before.window)
            case FailureSignalled(kind):
                self._signalled = kind
            case LimitResets(at):
                self._resets_at = at
            case Failed():
                self.failure = event
            case Working() | Writing() | Consulting() | Retrying():
                pass
            case Refused() | HostBlocked() | PathsAllowed() | BackgroundCommands() | Finished():
                pass
            case _:
                assert_never(event)

    @property
    def has_text(self) -> bool:
        return bool(self._answer.text(complete=True))

    def keep(self, text: str) -> None:
        """Make this text part of the turn's reply."""
        self._answer.keep(text)

    def take_text(self) -> str:
        """Remove and return what the agent has said so far, for showing before the turn ends."""
        text = self._answer.text(complete=True)
        self._answer = Answer()
        return well_formed(hide_secrets(text))

    def outcome(self, exit_code: int | None, stderr: str, *, complete: bool = True) -> Outcome:
        """The outcome of the events so far, as if the turn had ended with them."""
        session_id, breach = self._session()
        failure = breach or self.failure
        if failure is None and exit_code:
            last_words = "\n".join(stderr.strip().splitlines()[-3:])
            failure = Failed(last_words or f"it exited with status {exit_code}")
        kind = None
        error = ""
        resets_at = None
        if failure is not None:
            kind = classify(failure, self._signalled)
            if kind == "rate_limit":
                resets_at = self._resets_at or resets.from_words(failure.detail)
            error = explain(self.provider, kind, failure.detail, resets=resets_at is not None)
        text = self._answer.text(complete=complete and failure is None)
        return Outcome(
            self.launch.agent,
            "error" if failure else "ok",
            text=well_formed(hide_secrets(text)),
            error=error,
            failure=kind,
            session=Session(session_id, self._running_totals()) if session_id else None,
            usage=self._usage(),
            resets_at=resets_at,
            exit_code=exit_code,
            tool_ran=self._tool_ran,
            context=self._context if self._context.tokens else None,
            session_lost="unknown_session" if self._replaced and not breach else None,
            folders=tuple(self.launch.folders),
        )

    @property
    def _replaced(self) -> bool:
        """Whether the CLI started a new session by itself, instead of resuming."""
        return bool(self.launch.resume and self._session_ids - {self.launch.resume})

    def _usage(self) -> Usage:
        before = Usage() if self._replaced else self.earlier
        growth = (self._totals or Usage()).since(before)
        usage = sum(self._unsettled.values(), self._steps + growth)
        if self.launch.price is None:
            return usage
        return self.launch.price.applied_to(usage)

    def _running_totals(self) -> Usage:
        totals = self.earlier
        # A failed turn reports zeros, which must not be taken for a reset counter.
        if self._totals and any(astuple(self._totals)):
            totals = self._totals
        # A CLI may price steps when run once and the session when live, so the two must add up.
        return totals + Usage(cost_usd=self._steps.cost_usd)

    def _session(self) -> tuple[str | None, Failed | None]:
        """The id to keep, or how the CLI broke its identifier contract."""
        if not self._session_ids:
            return self.launch.resume, None
        if len(self._session_ids) > 1:
            return None, Failed("it reported more than one session id", "protocol")
        (seen,) = self._session_ids
        if not self.provider.session_id.fullmatch(seen):
            return None, Failed(f"{seen[:60]!r} is not a valid session id", "protocol")
        ours = self.launch.assign or self.launch.resume
        if ours and self.provider.assigns_session and seen != ours:
            return None, Failed(f"it reported session id {seen} instead of {ours}", "protocol")
        return seen, None
