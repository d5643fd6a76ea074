"""Codex's sessions, which its app server calls threads."""

import fcntl
from datetime import UTC, datetime

from enso.providers.model import Usage
from enso.providers.protocols.app_server import greet
from enso.providers.protocols.base import Message
from enso.providers.protocols.rpc import Rpc
from enso.providers.session_files import last_records
from enso.providers.sessions import MAX_LISTED, ListedSession, Sessions

_SOURCES = ["cli", "vscode", "exec", "appServer"]  # By default `exec` is left out.


class CodexSessions(Sessions):
    async def recent(self) -> list[ListedSession]:
        async def calls(rpc: Rpc) -> list[ListedSession]:
            await greet(rpc)
            listed = await rpc.call(
                "thread/list",
                cwd=str(self.launch.cwd),
                sortKey="updated_at",
                sourceKinds=_SOURCES,
                limit=MAX_LISTED,
            )
            return [_listed(thread) for thread in listed["data"]]

        return await self.inquire(calls)

    def totals(self, session: ListedSession) -> Usage:
        for record in last_records(session.file, "total_token_usage"):
            match record:
                case {"payload": {"info": {"total_token_usage": dict(counts)}}}:
                    return read_usage(counts)
        return Usage()

    def is_open_elsewhere(self, id: str, *, is_warm: bool) -> bool:
        """A thread has one writer, which holds a lock. The file outlasts one that was killed."""
        if is_warm:
            return False
        locks = self.launch.cli_folder("CODEX_HOME", ".codex") / "thread-writer-locks"
        try:
            with open(locks / f"{id}.lock", "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:
            return False
        return False

    async def fork(self, id: str) -> str:
        async def calls(rpc: Rpc) -> str:
            await greet(rpc)
            forked = await rpc.call("thread/fork", threadId=id, excludeTurns=True)
            return str(forked["thread"]["id"])

        return await self.inquire(calls)


def read_usage(counts: Message) -> Usage:
    cached = counts.get("cached_input_tokens", 0)
    return Usage(counts.get("input_tokens", 0) - cached, cached, counts.get("output_tokens"))


def _listed(thread: Message) -> ListedSession:
    title = str(thread.get("name") or thread.get("preview") or "")
    updated_at = datetime.fromtimestamp(thread["updatedAt"], UTC)
    return ListedSession(str(thread["id"]), title, updated_at, str(thread.get("path") or ""))
