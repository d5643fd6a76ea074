"""A chat message, read as a query for what should be recalled with it."""

import re
from collections.abc import Sequence
from datetime import tzinfo

from attrs import evolve, frozen

from enso.core.times import now
from enso.memory import english, ranking
from enso.memory.query import Query
from enso.memory.words import JOIN, fold, tokens

MAX_READ = 1000  # How much of a message is searched for.
MAX_WORDS = 10
# The share of a message's weight that a memory must cover.
QUESTION_COVERAGE = 0.4
OTHER_COVERAGE = 0.5
ENOUGH_RARE_WORDS = 2.5  # However long a message is, this many in one memory are enough.
OWN_THING = 2.5  # The weight of "dentist" in "my dentist", which only memory can know about.
YOUNG_HOME = 1000  # Fewer texts than this say too little about which words are common.


def says_enough(text: str) -> bool:
    """Whether a message has two content words, without which it is not searched for."""
    words = {word for word in tokens(text[:MAX_READ], query=True) if JOIN not in word}
    return len(words - english.STOP_WORDS - english.PLEASANTRIES) >= 2


@frozen
class Request:
    query: Query  # With only the words that are most worth a look-up among messages.
    words: list[str]  # All of its content words.
    own_things: set[str]
    is_question: bool  # As opposed to an order, however politely it is put.

    @classmethod
    def parse(cls, text: str, zone: tzinfo, spoken: Sequence[str]) -> "Request | None":
        """Return None for a message that says too little to be searched for."""
        text = text[:MAX_READ]
        if not says_enough(text):
            return None
        query = Query.parse(text, now().astimezone(zone).date(), zone, spoken)
        words = [word for word in query.subject if word not in english.PLEASANTRIES]
        telling = set(words) - english.EVERYDAY
        folded = fold(text)
        own_things = telling.intersection(re.findall(r"\b(?:my|our) (\w+)", folded))
        is_question = query.is_question and not english.POLITE_ORDER.search(folded)
        # One telling word makes a question, but "sleep well" is only small talk.
        if len(telling) < (1 if is_question or own_things else 2):
            return None
        # Each word costs a look-up, and the longer ones are usually the rarer.
        words.sort(key=lambda word: (word in own_things, word in telling, len(word)))
        subject = words[-MAX_WORDS:]
        return cls(evolve(query, subject=subject, terms=subject), words, own_things, is_question)


@frozen
class Weights:
    """What each word of a request counts for, by its rarity among some texts."""

    of_word: dict[str, float]
    of_unseen_word: float
    threshold: float

    @classmethod
    def of(cls, request: Request, matching: dict[str, float], total: float) -> "Weights":
        """`matching` says how many texts hold each word, out of `total`."""
        total = max(YOUNG_HOME, total)
        of_word = {}
        for word, number in matching.items():
            of_word[word] = ranking.rarity(number, total)
            if word in request.own_things:
                of_word[word] *= OWN_THING
        threshold = QUESTION_COVERAGE if request.is_question else OTHER_COVERAGE
        return cls(of_word, ranking.rarity(0, total), threshold)

    @property
    def whole(self) -> float:
        return sum(self.of_word.values())

    @property
    def needed(self) -> float:
        """What one memory must cover with its own words."""
        return min(self.threshold * self.whole, ENOUGH_RARE_WORDS * self.of_unseen_word)
