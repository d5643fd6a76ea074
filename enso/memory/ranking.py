"""Ordering messages by how well they answer a query.

In a conversation the words of a question and its answer are seldom in one message, so a message
borrows from those around it. The rest are small priors: who, when, and how much was said.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from heapq import nlargest

from attrs import frozen

from enso.memory.query import DAY, Query

CANDIDATES = 100
CANDIDATES_NEAR_DATE = 50

# The share of a match that goes to the next two messages, and to the two before.
FORWARD, BACKWARD = (0.5, 0.4), (0.4, 0.2)
TO_ITS_ANSWER = 0.9  # In place of FORWARD[0], from a message that asks something.
SAME_DAY = 0.2
NAME_IN_TEXT = 0.2  # A speaker's name in a query mostly means "said by", not "said of".


@frozen
class Term:
    rarity: float
    found_in: set[int]
    names_speaker: bool = False

    @property
    def weight(self) -> float:
        return self.rarity * (NAME_IN_TEXT if self.names_speaker else 1)


@frozen
class MessageFacts:
    """What the ranker knows of a message."""

    id: int
    conversation: str
    at: int
    words: int
    asks: bool
    tells_time: bool
    by_named_speaker: bool

    @property
    def day(self) -> tuple[str, int]:
        return self.conversation, self.at // DAY


@frozen
class Neighbours:
    """The messages before and after a candidate, nearest first."""

    id: int
    before: list[int]
    after: list[int]


def rarity(matching: float, total: float) -> float:
    """BM25's inverse document frequency."""
    return math.log(1 + (max(total - matching, 0) + 0.5) / (matching + 0.5))


def candidates(terms: list[Term], near_date: list[range]) -> list[int]:
    """The messages worth a closer look: those with the rarest terms, the newer on a tie."""
    sums: dict[int, float] = defaultdict(float)
    for term in terms:
        weight = term.weight
        for id in term.found_in:
            sums[id] += weight
    newest_first = sorted(sums, reverse=True)
    best = nlargest(CANDIDATES, newest_first, key=sums.__getitem__)
    dated = (id for ids in near_date for id in newest_first if id in ids)
    return list({*best, *nlargest(CANDIDATES_NEAR_DATE, dated, key=sums.__getitem__)})


def rank(
    query: Query, terms: list[Term], around: list[Neighbours], facts: dict[int, MessageFacts]
) -> list[int]:
    relevance = _relevance(terms, around, facts)
    top = max(relevance.values(), default=1)
    # Someone who types exact words wants the message that has them all.
    exact = set.intersection(*(term.found_in for term in terms))

    def order(id: int) -> tuple[bool, float, int, int]:
        return id in exact, _with_priors(relevance[id] / top, facts[id], query), facts[id].at, id

    return sorted(relevance, key=order, reverse=True)


def _relevance(
    terms: list[Term], around: list[Neighbours], facts: dict[int, MessageFacts]
) -> dict[int, float]:
    """Score each message by how well it, its neighbours and its day match the terms."""
    messages: dict[int, float] = defaultdict(float)
    days: dict[tuple[str, int], float] = defaultdict(float)
    for term in terms:
        own = {id: term.weight * _brevity(facts[id]) for id in facts if id in term.found_in}
        best = dict(own)
        for each in (each for each in around if each.id in own):
            for id, share in _shares(each, facts[each.id].asks):
                best[id] = max(best.get(id, 0), share * own[each.id])
        for id, score in best.items():
            messages[id] += score
        for day, score in {
            facts[id].day: own[id] for id in sorted(own, key=own.__getitem__)
        }.items():
            days[day] += score
    return {id: score + SAME_DAY * days[facts[id].day] for id, score in messages.items()}


def _shares(around: Neighbours, asks: bool) -> Iterable[tuple[int, float]]:
    yield from zip(around.after, (TO_ITS_ANSWER, FORWARD[1]) if asks else FORWARD, strict=False)
    yield from zip(around.before, BACKWARD, strict=False)


def _brevity(message: MessageFacts) -> float:
    """BM25's length term: a word says less about a long message than about a short one."""
    return 2.2 / (1 + 1.2 * (0.25 + 0.75 * min(message.words, 300) / 40))


def _with_priors(score: float, message: MessageFacts, query: Query) -> float:
    closeness = query.closeness(message.at)
    if closeness:
        score = (score + 0.3 * closeness) * (1 + closeness)
    if message.by_named_speaker:
        score *= 2
    if message.asks:
        score *= 0.85
    if query.asks_when and message.tells_time:
        score *= 1.5
    return score * math.pow(min(message.words + 1, 100), 0.2)
