"""What an MCP server asks of a person through the CLI: a confirmation, a form or a visit."""

import math
from collections.abc import Callable

from attrs import Factory, define, evolve, frozen

from enso.providers.model import AgentQuestion, Decision, NoAnswer, Option, ToolCall, is_silence
from enso.providers.protocols.base import Message, Protocol

_VISITED = "I have opened it"
_DECLINE = {"action": "decline"}
_CANCEL = {"action": "cancel"}  # Nobody chose either way.


@frozen
class Field:
    """One property of a form's schema."""

    name: str
    schema: Message
    is_required: bool

    @property
    def choices(self) -> dict[str, object]:
        """The values that it may have, by their labels. Empty if it is typed freely."""
        if self.schema.get("type") == "boolean":
            return {"Yes": True, "No": False}
        listing = self.schema.get("items") or self.schema
        titled = listing.get("oneOf") or listing.get("anyOf")
        if titled:
            return {str(each["title"]): each["const"] for each in titled}
        values = listing.get("enum") or ()
        return dict(zip(map(str, listing.get("enumNames") or values), values, strict=True))

    @property
    def question(self) -> AgentQuestion:
        parts = [self.schema.get("title") or self.name, self.schema.get("description")]
        text = ": ".join(filter(None, parts))
        if not self.is_required:
            text += " (optional)"
        options = tuple(Option(label) for label in self.choices)
        return AgentQuestion(text, options, takes_several=self.schema.get("type") == "array")

    def value_of(self, answer: list[str]) -> object:
        """The answer as the schema's type. Raises ValueError, saying what is wanted instead."""
        choices = self.choices
        kind = self.schema.get("type")
        if choices and not set(answer) <= set(choices):
            raise ValueError("Choose from the options.")
        if kind == "array":
            return [choices[label] for label in answer]
        if choices:
            return choices[answer[0]]
        if kind in ("integer", "number"):
            return self._number(answer[0])
        return answer[0]

    def _number(self, typed: str) -> float:
        is_whole = self.schema["type"] == "integer"
        try:
            number = int(typed) if is_whole else float(typed)
        except ValueError:
            number = math.nan
        if not -math.inf < number < math.inf:
            raise ValueError("It must be a whole number." if is_whole else "It must be a number.")
        if self.schema.get("minimum") is not None and number < self.schema["minimum"]:
            raise ValueError(f"It must be at least {self.schema['minimum']}.")
        if self.schema.get("maximum") is not None and number > self.schema["maximum"]:
            raise ValueError(f"It must be at most {self.schema['maximum']}.")
        return number


@define
class Elicitation:
    """One request of a server's. `id` is the one by which the CLI may withdraw it."""

    protocol: Protocol
    id: object
    server: str
    message: str
    respond: Callable[[Message], None]
    _content: Message = Factory(dict)

    def put(self, mode: object, schema: Message | None, url: object) -> None:
        """Ask in the way that suits the request. A kind that cannot be shown is cancelled."""
        schema = schema or {}
        required = schema.get("required") or ()
        properties = (schema.get("properties") or {}).items()
        if mode == "url":
            self._ask_to_visit(str(url))
        elif mode not in ("form", None):
            self.respond(_CANCEL)
        elif properties:
            fields = [Field(name, each, name in required) for name, each in properties]
            # A misshapen field must fail now, and not once a person has answered the others.
            self._fill([(field, field.question) for field in fields])
        else:
            call = ToolCall(self.server, self.message, "unruled")
            self.protocol.ask(call, self._confirm, self.id)

    def _confirm(self, decision: Decision) -> None:
        if decision.allowed:
            self._accept()
        else:
            self.respond(_CANCEL if decision.unanswered else _DECLINE)

    def _accept(self) -> None:
        self.respond({"action": "accept", "content": self._content})

    def _give_up(self, answer: list[str]) -> None:
        self.respond(_CANCEL if is_silence(answer) else _DECLINE)

    def _ask(self, question: AgentQuestion, take: Callable[[list[str]], None]) -> None:
        text = f"For the tool server {self.server}: {self.message}\n\n{question.text}"
        questions = [evolve(question, text=text)]
        self.protocol.listener.inquire(questions, lambda answers: take(answers[0]), self.id)

    def _ask_to_visit(self, url: str) -> None:
        def take(answer: list[str]) -> None:
            if answer == [_VISITED]:
                self.respond({"action": "accept"})
            else:
                self._give_up(answer)

        options = (Option(_VISITED), Option("Decline"))
        self._ask(AgentQuestion(f"It wants you to open {url}", options), take)

    def _fill(self, fields: list[tuple[Field, AgentQuestion]], objection: str = "") -> None:
        """Ask for each field in turn, and again if an answer does not fit."""
        if not fields:
            self._accept()
            return
        (field, question), *rest = fields

        def take(answer: list[str]) -> None:
            if answer[0] is NoAnswer.SKIPPED and not field.is_required:
                self._fill(rest)
            elif isinstance(answer[0], NoAnswer):
                self._give_up(answer)
            else:
                try:
                    self._content[field.name] = field.value_of(answer)
                except ValueError as error:
                    self._fill(fields, str(error))
                else:
                    self._fill(rest)

        self._ask(evolve(question, text=f"{question.text}\n{objection}".strip()), take)
