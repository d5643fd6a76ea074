"""Finding out what keeps the bot from hearing its bound groups, for the doctor."""

import trio
from attrs import Factory, define

from enso.core.errors import EnsoError
from enso.engine import Env
from enso.transports.base import Rejected
from enso.transports.pace import Backoff
from enso.transports.telegram.api import Api
from enso.transports.telegram.groups import Groups

PRIVACY_MODE = (
    "has privacy mode in the way: Telegram passes on commands and replies to the bot there, but "
    "no @mention. Make the bot an admin of the group, or send /setprivacy to @BotFather, choose "
    "Disable, and then remove the bot from the group and add it again."
)


@define
class Checkup:
    api: Api
    groups: Groups
    env: Env
    warnings: dict[str, str]  # By binding.
    _waiting: trio.CancelScope = Factory(trio.CancelScope)

    def look_again(self) -> None:
        self._waiting.cancel()

    async def run(self) -> None:
        """Check each group, and again when the bindings or the bot's standing change."""
        backoff = Backoff()
        while True:
            self._waiting = trio.CancelScope()
            bound = self.groups.bound()
            try:
                await self.groups.find_moves(self.api)
                problems = {chat: await self._problem_in(chat) for chat in sorted(bound)}
            except EnsoError as error:
                await trio.sleep(backoff.after(error))
                continue
            backoff.reset()
            self.warnings.clear()
            for chat, problem in problems.items():
                if problem:
                    self.warnings[f"telegram:{chat}"] = f"telegram:{chat} {problem}"
            with self._waiting:
                await self._until_bindings_differ(bound)

    async def _until_bindings_differ(self, bound: set[str]) -> None:
        await self.env.source.wait_until(lambda _: self.groups.bound() != bound)

    async def _problem_in(self, chat: str) -> str:
        me = await self.api.call("getMe")
        current_id = await self.groups.current_id(chat)
        try:
            member = await self.api.call("getChatMember", chat_id=int(current_id), user_id=me["id"])
        except Rejected as error:
            return f"cannot be reached. {error}"
        match member:
            case {"status": "left" | "kicked"}:
                return "is a group that the bot is no longer in. Add it again."
            case {"status": "administrator" | "creator"}:
                return ""
        if me.get("can_read_all_group_messages"):
            return ""
        return PRIVACY_MODE
