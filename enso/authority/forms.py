"""The kinds of question: their buttons, the typed answers that they take, and their verdicts.

Only a `Permission` can permit anything. The other kinds belong to the agent, and are worded and
labelled so that nobody takes them for one.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Literal

from attrs import Factory, define, field

from enso.core.text import one_line
from enso.providers.model import AgentQuestion, PlanVerdict

Answer = Literal["allow", "always", "deny"]
OnPress = Callable[[], None]

MAX_LABEL = 40
MAX_OPTION_BUTTONS = 10  # Further options are chosen by typing their number.
MAX_QUOTED = 150  # Characters of an answer that a verdict repeats. It must fit a pop-up.
_PERMISSION_WORDS: dict[str, Answer] = {
    **dict.fromkeys(("y", "yes", "allow"), "allow"),
    **dict.fromkeys(("n", "no", "deny"), "deny"),
    "always": "always",
}
_REFUSAL = re.compile(r"(no|nope|deny|don['\u2019]?t|do not)(?![\w'-])")
_ASSENT = re.compile(r"(yes|yeah|yep|ok|okay|sure|go ahead)\b")
_GO_WORDS = ("go", "go ahead", "y", "yes", "ok", "okay")
_CANCEL_WORDS = ("cancel", "n", "no")
_ENSOS_LABELS = re.compile(r"allow|deny|always\b.*|stop|done|other…|skip|", re.IGNORECASE)
_NUMBERS = re.compile(r"[0-9]{1,3}([ ,]+[0-9]{1,3})*")


class Form(ABC):
    """What a question asks, and what has been said to it so far."""

    text: str
    verdict = ""  # It is set by the answer, and then stands in place of the buttons.
    hint = ""  # What to do next, after a press that did not settle the question.
    unanswered = "Closed"  # The word that opens the verdict if no answer comes.

    @abstractmethod
    def buttons(self) -> dict[str, OnPress]:
        """What each button does, by its label."""

    def may_be_answered_by(self, typed: str) -> bool:
        return True

    def objection_to(self, typed: str) -> str:
        """Why these words, though meant as the answer, will not do. Empty if they will."""
        return ""

    @abstractmethod
    def take(self, typed: str) -> None:
        """Settle the question with a typed answer."""


@define(slots=False)
class Permission(Form):
    text: str
    has_always: bool = False  # Whether a rule could cover the call. The text says which.
    answer: Answer | None = None
    reason: str = field(default="", init=False)  # The words of a denial, for the agent.
    unanswered = "Not run"

    def buttons(self) -> dict[str, OnPress]:
        buttons: dict[str, OnPress] = {"Allow": partial(self._give, "allow")}
        if self.has_always:
            buttons["Always"] = partial(self._give, "always")
        buttons["Deny"] = partial(self._give, "deny")
        return buttons

    def may_be_answered_by(self, typed: str) -> bool:
        words = _plain(typed)
        return words in _PERMISSION_WORDS or bool(_REFUSAL.match(words) or _ASSENT.match(words))

    def objection_to(self, typed: str) -> str:
        words = _plain(typed)
        if words == "always" and not self.has_always:
            return "This one is asked each time, so answer yes or no."
        if words not in _PERMISSION_WORDS and _ASSENT.match(words):
            return (
                "I have not acted on that. Only a plain yes allows the call as it is shown. To "
                "have something else done, say no, followed by what you want."
            )
        return ""

    def take(self, typed: str) -> None:
        self._give(_PERMISSION_WORDS.get(_plain(typed), "deny"))
        if not is_bare(typed):
            self.reason = typed.strip()

    def _give(self, answer: Answer) -> None:
        verdicts = {"allow": "Allowed.", "always": "Allowed, now and from now on."}
        self.answer = answer
        self.verdict = verdicts.get(answer, "Denied.")


@define(slots=False)
class Choice(Form):
    """One of the agent's own questions. The answer is empty if the person skipped it."""

    question: AgentQuestion
    heading: str
    answer: list[str] | None = None
    _ticked: set[int] = Factory(set)

    def __attrs_post_init__(self) -> None:
        lines = []
        for number, option in enumerate(self.question.options, start=1):
            line = f"{number}. {one_line(option.label)}"
            if option.description:
                line += f": {one_line(option.description, 500)}"
            lines.append(line)
        parts = [f"{self.heading} {self.question.text}", "\n".join(lines), self._how_to_answer()]
        self.text = "\n\n".join(filter(None, parts))

    def _how_to_answer(self) -> str:
        if not self.question.options:
            return "Type your answer, or skip."
        if self.question.takes_several:
            return "Choose any number of them, type your own answer, or skip."
        return "Choose one, type your own answer, or skip."

    def buttons(self) -> dict[str, OnPress]:
        buttons: dict[str, OnPress] = {}
        choose = self._tick if self.question.takes_several else self._choose_one
        for index, label in enumerate(self._button_labels()):
            buttons[label] = partial(choose, index)
        if self.question.takes_several and buttons:
            buttons["Done"] = self._finish_ticking
        else:
            buttons["Other…"] = self._invite_words
        buttons["Skip"] = partial(self._give, [])
        return buttons

    def _button_labels(self) -> list[str]:
        """The options' labels, numbered if two are alike or one could pass for Enso's own."""
        options = self.question.options[:MAX_OPTION_BUTTONS]
        labels = [one_line(option.label, MAX_LABEL) for option in options]
        if len(set(labels)) == len(labels) and not any(map(_ENSOS_LABELS.fullmatch, labels)):
            return labels
        return [f"{number}. {label}".strip() for number, label in enumerate(labels, start=1)]

    def take(self, typed: str) -> None:
        """A label comes before a number, since the options may be numbers themselves."""
        labels = [option.label for option in self.question.options]
        named = [label for label in labels if label.casefold() == typed.strip().casefold()]
        numbered = self._numbered(typed.strip())
        if named:
            self._give(named[:1])
        elif numbered:
            self._give(self._labels_of(numbered))
        elif _plain(typed) == "skip":
            self._give([])
        elif _plain(typed) == "done" and self._ticked:
            self._finish_ticking()
        else:
            self._give([*self._labels_of(self._ticked), typed.strip()])

    def _numbered(self, typed: str) -> set[int]:
        """The options that these words name by number. Empty if they are anything else."""
        if not _NUMBERS.fullmatch(typed):
            return set()
        indexes = {int(number) - 1 for number in re.findall(r"[0-9]+", typed)}
        is_listed = all(0 <= index < len(self.question.options) for index in indexes)
        if is_listed and (len(indexes) == 1 or self.question.takes_several):
            return indexes
        return set()

    def _labels_of(self, indexes: set[int]) -> list[str]:
        return [self.question.options[index].label for index in sorted(indexes)]

    def _choose_one(self, index: int) -> None:
        self._give(self._labels_of({index}))

    def _tick(self, index: int) -> None:
        self._ticked ^= {index}
        chosen = one_line(", ".join(self._labels_of(self._ticked)), MAX_QUOTED)
        self.hint = f"Chosen: {chosen or 'nothing'}. Press Done to send that."

    def _finish_ticking(self) -> None:
        if self._ticked:
            self._give(self._labels_of(self._ticked))
        else:
            self.hint = "Choose at least one first, or press Skip."

    def _invite_words(self) -> None:
        self.hint = "Send your answer as a message."

    def _give(self, answer: list[str]) -> None:
        self.answer = answer
        if answer:
            self.verdict = f"Answered: {one_line(', '.join(answer), MAX_QUOTED)}"
        else:
            self.verdict = "Skipped."


class PlanReview(Form):
    """What to do with the plan in the message before this one."""

    text = "That is the agent's plan. Go ahead, say what to change, or cancel."
    answer: PlanVerdict | None = None

    def buttons(self) -> dict[str, OnPress]:
        return {"Go ahead": self._go, "Revise": self._invite_words, "Cancel": self._cancel}

    def objection_to(self, typed: str) -> str:
        if _plain(typed) == "revise":
            return "Say what should change."
        return ""

    def take(self, typed: str) -> None:
        if _plain(typed) in _GO_WORDS:
            self._go()
        elif _plain(typed) in _CANCEL_WORDS:
            self._cancel()
        else:
            self.answer = PlanVerdict("revise", typed.strip())
            self.verdict = f"To be revised: {one_line(typed, MAX_QUOTED)}"

    def _go(self) -> None:
        self.answer = PlanVerdict("go")
        self.verdict = "Going ahead."

    def _invite_words(self) -> None:
        self.hint = "Send what should change as a message."

    def _cancel(self) -> None:
        self.answer = PlanVerdict("stop")
        self.verdict = "Cancelled."


def is_bare(typed: str) -> bool:
    """Whether it is a mere yes or no, which does not tell what it answers."""
    return _plain(typed) in (*_PERMISSION_WORDS, *_GO_WORDS, *_CANCEL_WORDS)


def _plain(typed: str) -> str:
    return typed.strip().rstrip(".!").lower()
