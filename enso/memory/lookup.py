"""Gathering from the message index what the ranker needs to know about a query."""

from attrs import evolve

from enso.memory import ranking
from enso.memory.query import Query
from enso.memory.ranking import Matches, Neighbours, Term
from enso.memory.store import matching
from enso.memory.store.matching import IndexRange, all_of


def look_up(index: IndexRange, query: Query, postings: int) -> dict[str, Term]:
    """Find the messages with each term, reading about `postings` matches in all.

    A common word is looked for only where it can matter.
    """

    def any_of(some: list[str]) -> matching.Expression:
        return index.any_of(query.forms(some))

    words = query.terms
    share = postings // max(len(words), 4)
    total = index.size(share)
    found = {word: index.newest(any_of([word]), share) for word in words}
    terms = {word: Term(index.estimate(ids, share), total, set(ids)) for word, ids in found.items()}
    common = [word for word, ids in found.items() if len(ids) == share]
    rare = [word for word in words if found[word] and word not in common]
    if rare:
        for word in common:
            terms[word].found_in.update(index.newest(all_of([any_of(rare), any_of([word])]), share))
    if len(common) > 1:
        together = index.newest(all_of(any_of([word]) for word in common), ranking.CANDIDATES)
        for word in common:
            terms[word].found_in.update(together)
    if index.has_speaker(words):
        for word in words:
            terms[word] = evolve(terms[word], names_speaker=index.has_speaker([word]))
    return terms


def spelling_date(index: IndexRange, query: Query) -> list[int]:
    """The newest messages that hold the query's calendar date in the same words."""
    if not query.date_words:
        return []
    return index.newest(
        all_of(index.any_of(query.forms([word])) for word in query.date_words), ranking.CANDIDATES
    )


def matches(
    index: IndexRange,
    query: Query,
    terms: dict[str, Term],
    spell_date: list[int],
    candidates: int = ranking.CANDIDATES,
) -> Matches:
    """Choose the candidates, and read the facts about them and their neighbours."""
    near_date = [index.during(period) for period in query.near]
    dated = [ids for ids in (*near_date, set(spell_date)) if ids]
    chosen = ranking.candidates(list(terms.values()), dated, candidates)
    around = matching.neighbours(index.db, index.scope, chosen)
    if query.is_one_word:  # Then a message without it would look like a mistake.
        around = [Neighbours(each.id, [], []) for each in around]
    ids = {id for each in around for id in each.in_order}
    speakers = {word for word, term in terms.items() if term.names_speaker}
    facts = matching.facts(index.db, ids, speakers, query.said_by)
    return Matches(terms, around, facts, set(spell_date))
