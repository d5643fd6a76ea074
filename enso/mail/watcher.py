"""The actor that each account gets while something waits for its mail, or a letter for its end."""

import logging
from contextlib import suppress
from typing import Never

import trio

from enso.core.errors import EnsoError
from enso.engine import Env
from enso.engine.worker import Worker
from enso.mail import arrivals, imap, listeners, sending
from enso.mail.connections import SignInRefused
from enso.mail.listeners import Listeners
from enso.mail.model import Account, accounts
from enso.outbox import notices

RENEW_SECONDS = 240.0  # Routers drop a connection that is silent for longer.
POLL_SECONDS = 10.0  # For a server without IDLE.
SETTLE_SECONDS = 0.2
FIRST_RETRY = 1.0  # The wait doubles with each failure in a row.
LONGEST_RETRY = 120.0
REFUSED_RETRY = 900.0  # Providers lock an account that keeps giving a wrong password.
FAILURES_TO_TELL = 12
log = logging.getLogger(__name__)


class Watcher(Worker[Account, Never]):
    """Keeps one connection to the inbox, and looks again after every wait, whatever ended it."""

    def __init__(self, address: str, env: Env) -> None:
        self._address = address
        self._env = env
        self._subject = f"mail-account:{address}"
        self._failures = 0
        self._pause = trio.CancelScope()

    async def next_work(self) -> Account | None:
        try:
            return accounts(self._env.home).get(self._address)
        except EnsoError:  # It has been removed, or is damaged, which the doctor reports.
            return None

    async def woken_while_busy(self, work: Account) -> None:
        if await self.next_work() == work:
            self._pause.cancel()
        else:
            self.cancel_work()

    async def perform(self, work: Account) -> None:
        self._failures = 0
        while True:
            try:
                return await self._watch(work)
            except EnsoError as error:
                await trio.sleep(await self._failed(error))

    async def _watch(self, account: Account) -> None:
        """Returns once nothing waits for mail."""
        await sending.report_interrupted(self._env, account)
        if not any((await self._listeners()).values()):
            await sending.file_copies(self._env, account)
            return
        async with imap.opened(account) as mailbox:
            while True:
                self._pause = trio.move_on_after(RENEW_SECONDS)
                waiting = await self._listeners()
                if not any(waiting.values()):
                    return
                await sending.report_interrupted(self._env, account)
                with suppress(EnsoError):  # A full Sent folder must not keep new mail waiting.
                    await sending.file_copies(self._env, account)
                await arrivals.catch_up(self._env, mailbox, waiting)
                await mailbox.wait_for_news(self._pause, POLL_SECONDS)
                await self._has_worked()
                await trio.sleep(SETTLE_SECONDS)  # So that a talkative server cannot make it spin.

    async def _listeners(self) -> Listeners:
        return await listeners.refresh(self._env, [self._address])

    async def _has_worked(self) -> None:
        self._failures = 0
        if await self._env.db.read(notices.last_told, self._subject):
            await self._env.db.write(notices.settle, self._subject)

    async def _failed(self, error: EnsoError) -> float:
        """Returns the seconds until the next try."""
        self._failures += 1
        log.warning("The mail of %s cannot be watched: %s", self._address, error.message)
        is_refused = isinstance(error, SignInRefused)
        if is_refused or self._failures == FAILURES_TO_TELL:
            text = f"Enso cannot reach the mail of `{self._address}`, and keeps trying. {error}"
            with suppress(EnsoError):  # The failure may be that of Enso's own disk.
                await notices.tell_owner(self._env, self._subject, "failing", text)
        if is_refused and self._failures > 2:
            return REFUSED_RETRY
        return min(FIRST_RETRY * (1 << min(self._failures - 1, 10)), LONGEST_RETRY)
