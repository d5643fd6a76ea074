"""Recall without being asked: the few memories that bear on a message, for its prompt.

A search always has a best result, so its rank proves nothing. A message is recalled only if it
covers enough of the request, with each word weighed by its rarity. A word that memory has never
seen weighs the most, which is what keeps an order about something new from recalling anything.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import tzinfo

import apsw

from enso.memory import english, lookup, ranking
from enso.memory.entries import Entry, Held
from enso.memory.model import Message, Reader, Scope, Summary
from enso.memory.profile import Profile
from enso.memory.query import Query
from enso.memory.ranking import Matches, Term
from enso.memory.request import Request, Weights
from enso.memory.store import matching, messages, summaries
from enso.memory.store.matching import IndexRange
from enso.memory.words import JOIN

MAX_RECALLED = 2000  # Characters, as the prompt has them.
NOTES_ROOM = 1200  # Of those. The rest is kept for episodes and messages.
MAX_MESSAGES = 8
MAX_EPISODES = 2
MAX_NOTES = 5
POSTINGS = 3000
CANDIDATES = 24

FURTHER_COVERAGE = 0.25  # What each message after the best must cover.
FROM_NEIGHBOUR = 0.7
FEW_NOTES = 100  # Fewer than this say too little about which words are common.
SHORT_REQUEST = 4  # Telling words.
_HEADING_ROOM = 80


def recall(
    db: apsw.Connection,
    reader: Reader,
    request: Request,
    held: Held,
    zone: tzinfo,
    *,
    profile: Profile,
    quoted: Sequence[str],
) -> list[Entry]:
    """Return the memories for a message's prompt, which has `profile` and `quoted` already."""
    query = request.query
    index = IndexRange.of(db, Scope(reader))
    terms = lookup.look_up(index, query, POSTINGS)
    for term in terms.values():  # Or a long session on one subject would crowd out the past.
        term.found_in.difference_update(held.said)
    counts = {word: term.matching for word, term in terms.items() if not term.names_speaker}
    weights = Weights.of(request, counts, max(term.total for term in terms.values()))

    def is_news(summary: Summary) -> bool:
        return summary not in profile.notes and not held.gave_rise_to(summary)

    notes = list(filter(is_news, _notes(db, reader, request)))[:MAX_NOTES]
    found: list[Summary | Message] = [*notes]
    if counts:
        found += list(filter(is_news, _episodes(db, reader, query, weights)))[:MAX_EPISODES]
        known = [*quoted, *(note.summary for note in notes + profile.notes)]
        found += _messages(index, query, terms, weights, held, known)
    entries = []
    used = _HEADING_ROOM
    for item in found:
        entry = Entry.of(item, zone, query.terms)
        if used + entry.size > (NOTES_ROOM if item in notes else MAX_RECALLED):
            continue
        # What was shown before still takes its room, or asking twice would dredge up worse.
        used += entry.size
        if not held.was_shown(item):
            entries.append(entry)
    return entries


def _notes(db: apsw.Connection, reader: Reader, request: Request) -> list[Summary]:
    """The notes that bear on a request, best first.

    They need not cover it. A preference says nothing of the city or the day that a request names,
    and its cues are common words in chat, so here a word is weighed by its rarity among notes.
    """
    total = summaries.count_notes(db, reader.workspace)
    if not total:
        return []
    telling = [word for word in request.words if word not in english.EVERYDAY and JOIN not in word]
    # A note needs two of these. One will do in a short question, or for "call my dentist", but in
    # any other order a single word is mostly chance: "put the results in a table".
    decisive: set[str] = set()
    if len(telling) <= SHORT_REQUEST:
        asks = request.is_question or not english.ASKS_ADVICE.isdisjoint(telling)
        decisive = set(telling) if asks else request.own_things
    scores: dict[int, float] = defaultdict(float)
    shared: dict[int, int] = defaultdict(int)
    for word in telling:
        ids = matching.summaries_with(db, "notes", reader, request.query.forms([word]), POSTINGS)
        for id in ids:
            scores[id] += ranking.rarity(len(ids), max(total, FEW_NOTES))
            shared[id] += 2 if word in decisive else 1
    enough = [id for id in scores if shared[id] >= 2]
    best = sorted(enough, key=lambda id: (scores[id], id), reverse=True)[:CANDIDATES]
    return summaries.get(db, "notes", best, reader)


def _episodes(db: apsw.Connection, reader: Reader, query: Query, weights: Weights) -> list[Summary]:
    """The episodes that cover enough, best first."""
    covered: dict[int, float] = defaultdict(float)
    limit = POSTINGS // len(weights.of_word)
    for word, weight in weights.of_word.items():
        for id in matching.summaries_with(db, "episodes", reader, query.forms([word]), limit):
            covered[id] += weight
    needed = weights.needed
    enough = [id for id, weight in covered.items() if weight >= needed]
    best = sorted(enough, key=lambda id: (covered[id], id), reverse=True)[:CANDIDATES]
    return summaries.get(db, "episodes", best, reader)


def _messages(
    index: IndexRange,
    query: Query,
    terms: dict[str, Term],
    weights: Weights,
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


def _coverage(id: int, matches: Matches, weights: Weights) -> float:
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
