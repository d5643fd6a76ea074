"""Modes, plans and questions in ACP. The standard has modes; the rest varies with the agent."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from attrs import define

from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.providers.calls import text_at
from enso.providers.model import Plan, PlanVerdict
from enso.providers.protocols.acp_calls import text_of
from enso.providers.protocols.base import Message
from enso.providers.protocols.forms import read_questions
from enso.providers.protocols.rpc import Respond, Rpc

_PLAN_MODE = re.compile(r"(.*#)?plan", re.IGNORECASE)  # A mode's id may be a URL.
_PLAN_FILE = re.compile(r"Requesting plan approval for: (/.+/plans/[^/]+\.md)")


@define
class Modes:
    """The ids of a session's plan mode and of the mode that it otherwise works in."""

    plan: str
    work: str
    option: str = ""  # The config option that chooses between them, if `session/set_mode` does not.


def find_modes(opened: Message) -> Modes | None:
    """Read the modes that a session offers. None if planning is not among them."""
    for option in opened.get("configOptions") or ():
        if option.get("category") == "mode":
            return _modes(list(values_of(option)), option.get("currentValue"), option["id"])
    stated = opened.get("modes") or {}
    ids = [mode.get("id") for mode in stated.get("availableModes") or ()]
    return _modes(ids, stated.get("currentModeId"), "")


def _modes(offered: list[object], current: object, option: str) -> Modes | None:
    ids = [id for id in (current, *offered) if isinstance(id, str)]
    planning = [id for id in ids if _PLAN_MODE.fullmatch(id)]
    working = [id for id in ids if id not in planning]
    if planning and working:
        return Modes(planning[0], working[0], option)
    return None


def values_of(option: Message) -> Iterator[object]:
    """The values that a config option offers, which may be nested in groups."""
    for choice in option.get("options") or ():
        yield choice.get("value")
        yield from values_of(choice)


def plan_in(fields: Message) -> Plan | None:
    """The plan of a permission request that is really a request to stop planning."""
    if fields.get("kind") == "switch_mode":
        blocks = [item for item in fields.get("content") or () if item.get("type") == "content"]
        written = "\n\n".join(text_of(block["content"]) for block in blocks)
        return Plan(written or text_at(fields.get("rawInput"), "plan"))
    if not str(fields.get("toolCallId")).startswith("exit_plan_mode"):
        return None
    named = _PLAN_FILE.fullmatch(str(fields.get("title")))
    if named:  # Gemini CLI names the file and leaves out what is in it.
        with suppress(EnsoError):
            return Plan(read_text(Path(named[1])))
    return Plan()


def take_extension(
    protocol: Rpc, id: object, method: str, params: Message, respond: Respond
) -> bool:
    """Take on one of Grok's own requests. False if the method is not one of them."""
    if method == "_x.ai/exit_plan_mode":
        _review(protocol, Plan(str(params.get("planContent") or "")), respond, id)
        return True
    if method != "_x.ai/ask_user_question":
        return False
    questions = read_questions(params["questions"])

    def answer(answers: list[list[str]]) -> None:
        texts = [question.text for question in questions]
        respond({"outcome": "accepted", "answers": dict(zip(texts, answers, strict=True))})

    protocol.listener.inquire(questions, answer, id)
    return True


def _review(protocol: Rpc, plan: Plan, respond: Respond, id: object) -> None:
    def answer(verdict: PlanVerdict) -> None:
        if verdict.kind == "revise" and not plan.text:  # With no plan file, Grok drops feedback.
            protocol.follow_up(verdict.words)
        respond(_plan_outcome(verdict))

    protocol.propose(plan, answer, id)


def _plan_outcome(verdict: PlanVerdict) -> Message:
    """Its third outcome, `abandoned`, would let the agent edit although nobody has approved."""
    if verdict.kind == "go":
        return {"outcome": "approved"}
    return {"outcome": "cancelled", "feedback": verdict.words}
