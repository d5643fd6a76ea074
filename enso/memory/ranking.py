"""Ordering messages by how well they answer a query.

In a conversation the words of a question and its answer are seldom in one message, so a message
borrows from those around it. The rest are small priors: who, when, and how much was said.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from attrs import frozen

from enso.memory.query import DAY, Query

CANDIDATES = 100  # And half as many again from near a date that the query names.

# The share of a match that goes to the next two messages, and to the two before. The second
# after it is usually the same speaker going on.
FORWARD, BACKWARD = (0.5, 0.55), (0.4, 0.2)
TO_ITS_ANSWER = 0.9  # In place of FORWARD[0], from a message that asks something.
SAME_DAY = 0.2
EVERY_TERM = 1.2
NAME_IN_TEXT = 0.2  # A speaker's name in a query mostly means "said by", not "said of".


@frozen
class Term:
    matching: float  # How many messages hold it, by estimate,
    total: float  # out of how many.
    found_in: set[int]
    names_speaker: bool = False

    @property
    def weight(self) -> float:
        weight = rarity(self.matching, self.total)
        if self.names_speaker:
            return weight * NAME_IN_TEXT
        return weight


@frozen
class MessageFacts:
    """What the ranker knows of a message."""

    id: int
    conversation: str
    at: int
    words: int
    asks: bool  # It ends with a question.
    tells_time: bool
    has_name: bool  # A capital letter in the middle of a sentence.
    is_about_listener: bool  # It says "you", and nothing of its speaker.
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

    @property
    def in_order(self) -> list[int]:
        """These and the candidate itself, as they were said."""
        return [*reversed(self.before), self.id, *self.after]


@frozen
class Matches:
    """What the index says of a query, for the candidates and the messages around them."""

    terms: dict[str, Term]
    around: list[Neighbours]
    facts: dict[int, MessageFacts]
    spell_date: set[int]  # These hold the date that the query names, in its words.


def rarity(matching: float, total: float) -> float:
    """BM25's inverse document frequency."""
    return math.log(1 + (max(total - matching, 0) + 0.5) / (matching + 0.5))


def candidates(
    terms: list[Term], near_date: Sequence[Container[int]], most: int = CANDIDATES
) -> list[int]:
    """The messages worth a closer look: those with the rarest terms, the newer on a tie."""
    sums: dict[int, float] = defaultdict(float)
    for term in terms:
        weight = term.weight
        for id in term.found_in:
            sums[id] += weight
    newest_first = sorted(sums, reverse=True)
    best_first = sorted(newest_first, key=sums.__getitem__, reverse=True)
    dated = {id for ids in near_date for id in sums if id in ids}
    best_dated = [id for id in best_first if id in dated]
    return list({*best_first[:most], *best_dated[: most // 2]})


def rank(query: Query, matches: Matches) -> list[int]:
    facts = matches.facts
    relevance = _relevance(matches)
    top = max(relevance.values(), default=1)
    has_every_term = set.intersection(*(term.found_in for term in matches.terms.values()))
    scores = {}
    for id, score in relevance.items():
        closeness = 0.0
        if id in matches.spell_date:
            closeness = 1
        elif query.periods:
            closeness = query.closeness(facts[id].at)
        scores[id] = _with_priors(score / top, closeness, facts[id], query)
        if id in has_every_term:
            scores[id] *= EVERY_TERM
    # Someone who types exact words wants the message that has them all, and no date outweighs
    # the subject. But a message with all of a question's words is often just the question.
    is_strict = not query.is_question or len(query.terms) == 1 or bool(query.periods)

    def order(id: int) -> tuple[bool, float, int, int]:
        return is_strict and id in has_every_term, scores[id], facts[id].at, id

    return sorted(scores, key=order, reverse=True)


def _relevance(matches: Matches) -> dict[int, float]:
    """Score each message by how well it, its neighbours and its day match the terms."""
    facts = matches.facts
    messages: dict[int, float] = defaultdict(float)
    days: dict[tuple[str, int], float] = defaultdict(float)
    for term in matches.terms.values():
        weight = term.weight
        own = {id: weight * brevity(facts[id]) for id in term.found_in.intersection(facts)}
        best = dict(own)
        for each in matches.around:
            if each.id not in own:
                continue
            for id, share in _shares(each, facts[each.id].asks):
                best[id] = max(best.get(id, 0), share * own[each.id])
        for id, score in best.items():
            messages[id] += score
        best_of_day = {facts[id].day: own[id] for id in sorted(own, key=own.__getitem__)}
        for day, score in best_of_day.items():
            days[day] += score
    return {id: score + SAME_DAY * days[facts[id].day] for id, score in messages.items()}


def _shares(around: Neighbours, asks: bool) -> Iterable[tuple[int, float]]:
    yield from zip(around.after, (TO_ITS_ANSWER, FORWARD[1]) if asks else FORWARD, strict=False)
    yield from zip(around.before, BACKWARD, strict=False)


def brevity(message: MessageFacts) -> float:
    """BM25's length term: a word says less about a long message than about a short one."""
    return 2.2 / (1 + 1.2 * (0.25 + 0.75 * min(message.words, 300) / 40))


def _with_priors(score: float, closeness: float, message: MessageFacts, query: Query) -> float:
    if closeness:
        score = (score + 0.3 * closeness) * (1 + closeness)
    if message.by_named_speaker:
        score *= 2
    if message.asks:
        score *= 0.85
    if message.is_about_listener:
        score *= 0.85
    if message.has_name:
        score *= 1.15
    if message.tells_time:
        score *= 1.5 if query.asks_when else 1.1
    return score * math.pow(min(message.words + 1, 100), 0.1)
