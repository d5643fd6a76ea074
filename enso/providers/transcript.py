"""Folding a provider's events into an outcome."""

from typing import assert_never

from attrs import Factory, astuple, define

from enso.core.redact import redact
from enso.providers.base import Launch, Provider
from enso.providers.model import (
    Event,
    Failed,
    Outcome,
    Refused,
    Retrying,
    Said,
    Session,
    SessionSeen,
    Spent,
    ToolUsed,
    Usage,
    Working,
)
from enso.providers.trouble import diagnose, explain

MAX_REPLY = 1024 * 1024  # Characters.
# What reading a message of an unexpected shape can raise.
MISSHAPEN = (ValueError, TypeError, KeyError, AttributeError, RecursionError)


@define
class Transcript:
    provider: Provider
    launch: Launch
    earlier: Usage  # The session's running totals before this turn.
    text: str = ""
    failure: Failed | None = None
    _ids: set[str] = Factory(set)
    _step: Usage = Usage()
    _totals: Usage | None = None
    _tool_ran: bool = False
    _refused: set[str] = Factory(set)

    def add(self, event: Event) -> None:
        match event:
            case SessionSeen(session):
                self._ids.add(session)
            case Said(text, after):
                self.text = f"{self.text}\n\n{text}".strip() if after else text
                if len(self.text) > MAX_REPLY:
                    self.text = f"{self.text[:MAX_REPLY]}\n\n(Cut at {MAX_REPLY:,} characters.)"
            case ToolUsed():
                self._tool_ran = True
            case Refused(tool):
                self._refused.add(tool)
            case Spent(step, totals):
                self._step += step
                self._totals = totals
            case Failed():
                self.failure = event
            case Working() | Retrying():
                pass
            case _:
                assert_never(event)

    def outcome(self, exit_code: int | None, stderr: str) -> Outcome:
        """The outcome of a turn that ran to its end."""
        session, breach = self._session()
        failure = breach or self.failure
        if failure is None and exit_code:
            last_words = "\n".join(stderr.strip().splitlines()[-3:])
            failure = Failed(last_words or f"it exited with status {exit_code}")
        trouble = (failure.trouble or diagnose(failure.detail)) if failure else None
        totals = self._totals or Usage()
        return Outcome(
            self.launch.agent,
            "error" if failure else "ok",
            text=redact(self.text.strip()).encode(errors="replace").decode(),
            error=explain(self.provider, trouble, failure.detail) if failure and trouble else "",
            trouble=trouble,
            session=Session(session, self._running_totals()) if session else None,
            usage=self._step + totals.since(Usage() if self._replaced else self.earlier),
            exit_code=exit_code,
            tool_ran=self._tool_ran,
            refused=tuple(sorted(self._refused)),
            session_lost=self._replaced and not breach,
        )

    @property
    def _replaced(self) -> bool:
        return bool(self.launch.resume and self._ids - {self.launch.resume})

    def _running_totals(self) -> Usage:
        # A failed turn reports zeros, which must not be taken for a reset counter.
        totals = self._totals if self._totals and any(astuple(self._totals)) else self.earlier
        # OpenCode prices steps when run once and the session when live, so the two must add up.
        return totals + Usage(cost_usd=self._step.cost_usd)

    def _session(self) -> tuple[str | None, Failed | None]:
        """The id to keep, or how the CLI broke its identifier contract."""
        if not self._ids:
            return self.launch.resume, None
        if len(self._ids) > 1:
            return None, Failed("it reported more than one session id", "protocol")
        (seen,) = self._ids
        if not self.provider.session_id.fullmatch(seen):
            return None, Failed(f"{seen[:60]!r} is not a valid session id", "protocol")
        ours = self.launch.assign or self.launch.resume
        if ours and self.provider.assigns_session and seen != ours:
            return None, Failed(f"it reported session id {seen} instead of {ours}", "protocol")
        return seen, None
