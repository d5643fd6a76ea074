"""Recall without being asked: the few memories that bear on a message, for its prompt.

A search always has a best result, so its rank proves nothing. A memory is recalled only if it
covers enough of the message, with each word weighed by its rarity. A word that memory has never
seen weighs the most, which is what keeps an order about something new from recalling anything.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import tzinfo

import apsw
from attrs import evolve, frozen

from enso.core.times import now
from enso.memory import english, lookup, ranking
from enso.memory.entries import Entry, Held
from enso.memory.model import Message, Reader, Scope, Summary
from enso.memory.profile import Profile
from enso.memory.query import Query
from enso.memory.ranking import Matches, Term
from enso.memory.store import matching, messages, summaries
from enso.memory.store.matching import IndexRange
from enso.memory.words import JOIN, fold, tokens

MAX_RECALLED = 2000  # Characters, as the prompt has them.
MAX_MESSAGES = 8
MAX_SUMMARIES = 2
MAX_READ = 1000  # How much of a message is searched for.
MAX_WORDS = 10
POSTINGS = 3000
CANDIDATES = 24

# The share of a message's weight that the best memory must cover, and then each of the others.
QUESTION_COVERAGE = 0.4
OTHER_COVERAGE = 0.5
FURTHER_COVERAGE = 0.25
ENOUGH_RARE_WORDS = 2.5  # However long a message is, this many in one memory are enough.
FROM_NEIGHBOUR = 0.7
OWN_THING = 2.5  # The weight of "dentist" in "my dentist", which only memory can know about.
YOUNG_HOME = 1000  # Fewer messages than this say too little about which words are common.
_HEADING_ROOM = 80


def says_enough(text: str) -> bool:
    """Whether a message has two content words, without which it is not searched for."""
    words = {word for word in tokens(text[:MAX_READ], query=True) if JOIN not in word}
    return len(words - english.STOP_WORDS - english.PLEASANTRIES) >= 2


@frozen
class _Request:
    """A chat message, read as a query."""

    query: Query
    own_things: set[str]
    is_question: bool  # As opposed to an order, however politely it is put.

    @classmethod
    def parse(cls, text: str, zone: tzinfo) -> "_Request | None":
        """Return None for a message that says too little to be searched for."""
        if not says_enough(text):
            return None
        query = Query.parse(text, now().astimezone(zone).date(), zone)
        subject = [word for word in query.subject if word not in english.PLEASANTRIES]
        telling = set(subject) - english.EVERYDAY
        folded = fold(text)
        own_things = telling.intersection(re.findall(r"\b(?:my|our) (\w+)", folded))
        is_question = query.is_question and not english.POLITE_ORDER.search(folded)
        # One telling word makes a question, but "sleep well" is only small talk.
        if len(telling) < (1 if is_question or own_things else 2):
            return None
        # Each word costs a look-up, and the longer ones are usually the rarer.
        subject.sort(key=lambda word: (word in own_things, word in telling, len(word)))
        subject = subject[-MAX_WORDS:]
        return cls(evolve(query, subject=subject, terms=subject), own_things, is_question)


@frozen
class _Weights:
    of_word: dict[str, float]
    of_unseen_word: float
    threshold: float

    @classmethod
    def of(cls, terms: dict[str, Term], request: _Request) -> "_Weights":
        total = max(YOUNG_HOME, *(term.total for term in terms.values()))
        of_word = {}
        for word, term in terms.items():
            if term.names_speaker:
                continue
            of_word[word] = ranking.rarity(term.matching, total)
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


def recall(
    db: apsw.Connection,
    reader: Reader,
    text: str,
    held: Held,
    zone: tzinfo,
    *,
    profile: Profile,
    quoted: Sequence[str] = (),
) -> list[Entry]:
    """Return the memories for a message's prompt, which has `profile` and `quoted` already."""
    request = _Request.parse(text[:MAX_READ], zone)
    if request is None:
        return []
    query = request.query
    index = IndexRange.of(db, Scope(reader))
    terms = lookup.look_up(index, query.terms, POSTINGS)
    for term in terms.values():  # Or a long session on one subject would crowd out the past.
        term.found_in.difference_update(held.said)
    weights = _Weights.of(terms, request)
    if not weights.of_word:
        return []

    found: list[Summary | Message] = []
    found += _summaries(db, reader, weights, held, profile)
    found += _messages(index, query, terms, weights, held, [text, *quoted])
    entries = []
    room = MAX_RECALLED - _HEADING_ROOM
    for item in found:
        entry = Entry.of(item, zone, query.terms)
        if entry.size > room:
            continue
        # What was shown before still takes its room, or asking twice would dredge up worse.
        room -= entry.size
        if not held.was_shown(item):
            entries.append(entry)
    return entries


def _summaries(
    db: apsw.Connection, reader: Reader, weights: _Weights, held: Held, profile: Profile
) -> list[Summary]:
    """The notes, and then the episodes, that cover enough and came from outside the session."""
    covered: dict[int, float] = defaultdict(float)
    for word, weight in weights.of_word.items():
        for id in matching.summaries_with(db, word, POSTINGS // len(weights.of_word)):
            covered[id] += weight
    needed = weights.needed
    enough = [id for id, weight in covered.items() if weight >= needed]
    best = sorted(enough, key=lambda id: (covered[id], id), reverse=True)[:CANDIDATES]
    found = []
    for kind in ("notes", "episodes"):
        for summary in summaries.get(db, kind, best, reader):
            if summary in profile.notes or held.gave_rise_to(summary):
                continue
            found.append(summary)
            if len(found) == MAX_SUMMARIES:
                return found
    return found


def _messages(
    index: IndexRange,
    query: Query,
    terms: dict[str, Term],
    weights: _Weights,
    held: Held,
    known_texts: list[str],
) -> Iterator[Message]:
    """The best messages from outside the session, if one of them covers enough."""
    known = sum(weight for word, weight in weights.of_word.items() if terms[word].found_in)
    if known < weights.needed:
        return
    matches = lookup.matches(index, query, terms, lookup.spelling_date(index, query), CANDIDATES)
    ranked = [id for id in ranking.rank(query, matches) if id not in held.said]
    coverage = {id: _coverage(id, matches, weights) for id in ranked[:MAX_MESSAGES]}
    if max(coverage.values(), default=0) < weights.threshold:
        return
    chosen = [id for id, share in coverage.items() if share >= FURTHER_COVERAGE]
    seen = set(known_texts)
    for message in messages.get(index.db, chosen, index.scope.reader):
        if message.text not in seen:
            seen.add(message.text)
            yield message


def _coverage(id: int, matches: Matches, weights: _Weights) -> float:
    """The share of the message's weight that a memory covers, with help from its neighbours."""
    neighbours: set[int] = set()
    for each in matches.around:
        if each.id == id:
            neighbours.update(each.before, each.after)
        elif id in each.before or id in each.after:
            neighbours.add(each.id)

    def strength(holder: int) -> float:
        # A long text holds some of any message's words by chance.
        return min(1, math.sqrt(ranking.brevity(matches.facts[holder])))

    own = 0.0
    borrowed = 0.0
    for word, weight in weights.of_word.items():
        found_in = matches.terms[word].found_in
        if id in found_in:
            own += weight * strength(id)
        else:
            borrowed += (
                weight * FROM_NEIGHBOUR * max(map(strength, neighbours & found_in), default=0)
            )
    return max((own + borrowed) / weights.whole, weights.threshold * own / weights.needed)
