"""Reading the agent's own questions, which every CLI that has them sends in much the same shape."""

from enso.providers.model import AgentQuestion, Option
from enso.providers.protocols.base import Message


def read_questions(items: list[Message]) -> list[AgentQuestion]:
    return [_question(item) for item in items]


def _question(item: Message) -> AgentQuestion:
    options = [
        Option(str(option["label"]), str(option.get("description") or ""))
        for option in item.get("options") or ()
    ]
    return AgentQuestion(str(item["question"]), tuple(options), bool(item.get("multiSelect")))
