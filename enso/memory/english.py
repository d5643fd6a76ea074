"""The little English that search knows. languages.py has what it knows of the others."""

import re


def _words(text: str) -> list[str]:
    return text.split()


# The library's English list is not used, since it has subjects such as "home" and "computer".
STOP_WORDS = frozenset(
    _words("""
    a about after again all also am an and any are aren as at be because been before being between
    both but by can could couldn d did didn do does doesn doing don done during each ever for from
    had has hasn have haven having he her here hers herself him himself his how i if in into is isn
    it its itself just ll m many me might more most much must my myself no nor not of off on once
    only or other our ours out over own re s same shall she should so some such t than that the
    their theirs them themselves then there these they this those through to too under until up us
    ve very was wasn we were weren what when where which while who whom whose why will with would
    you your yours
    """)
)

# Words that frame a question about the past, and say nothing of its subject. Most count only in
# these phrases, since a "talk" or a "type" can be a subject too.
FRAME = re.compile(
    r"""\b(?:
        say|said|tell|told|mention(?:ed)?|remember|recall|anything|something|please|likely
        | won't  # Or its first half would be read as a form of "win".
        | remind\ me
        | (?:talk|talked|talking|speak|spoke|spoken|ask|asked|chat|chatted)(?=\ (?:you\ )?about)
        | (?<=\bwe\ )discuss(?:ed)?
        | (?<=\byou\ )know
        | (?:kind|type|sort)s?(?=\ of)
    )\b""",
    re.VERBOSE,
)
_SAYING = r"(?:ever |just |last )?(?:say|said|tell|told|mention|mentioned|ask|asked)\b"
I_SAID = re.compile(rf"\bi {_SAYING}")
YOU_SAID = re.compile(rf"\b(?<!can )(?<!could )(?<!would )you {_SAYING}")

# Courtesies and fillers. They are no content words, so they never set off a recall.
PLEASANTRIES = frozenset(
    _words("""
    absolutely actually ah alright amazing anyway appreciate appreciated awesome brilliant bye
    cheers congrats congratulations cool definitely exactly excellent fantastic fine glad good
    goodbye goodnight great ha haha hello hey hi hm hmm lol lovely maybe nah nice nope oh ok okay
    oops perfect please pls quite really sorry sure thank thanks thx totally ugh welcome well
    wonderful wow yay yeah yep yes yup
    """)
)
# Words of any conversation. They count as content words, but are not enough for a recall.
EVERYDAY = frozenset(
    _words("""
    afternoon agree ahead back bad best better bit care carry catch change check checking come day
    days either else enough evening everything fair feel find forget friday fun funny get give go
    going gone got hang happy hear help hope idea interesting job keep know last later let like
    list little long look looks lot love luck make makes mean meet mind minute miss moment monday
    morning need never new next night nothing now one open point problem put right saturday second
    see sense show soon sound sounds start still stop stuff sunday take talk thing things think
    thursday time tired today tomorrow tonight try tuesday use wait want way wednesday week weekend
    work works worries worry worse wrong yet
    """)
)

# The forms that a stemmer cannot bring together.
_IRREGULAR = """
    become/became begin/began/begun break/broke/broken bring/brought build/built buy/bought
    catch/caught choose/chose/chosen come/came draw/drew/drawn drink/drank/drunk
    drive/drove/driven eat/ate/eaten fall/fell/fallen feel/felt find/found fly/flew/flown
    forget/forgot/forgotten get/got/gotten give/gave/given go/went/gone/goes grow/grew/grown
    hear/heard hold/held keep/kept know/knew/known leave/left lend/lent lose/lost make/made
    meet/met pay/paid ride/rode/ridden run/ran say/said see/saw/seen sell/sold send/sent
    sing/sang/sung sleep/slept speak/spoke/spoken spend/spent swim/swam take/took/taken
    teach/taught tell/told think/thought throw/threw/thrown wear/wore/worn win/won
    write/wrote/written
"""
# Two names or spellings for one thing. The stemmer brings in their plurals.
_SAME = """
    mother/mom/mum father/dad grandmother/grandma/granny grandfather/grandpa/grandad
    child/children/kid friend/buddy dog/puppy/pup cat/kitten photo/photograph/picture/pic movie/film
    holiday/vacation bike/bicycle shop/store tv/television university/college
    favourite/favorite/fave colour/color centre/center theatre/theater neighbour/neighbor
"""
FORMS = {form: group.split("/") for group in _words(_IRREGULAR) for form in group.split("/")}
FORMS |= {
    name + ending: group.split("/")
    for group in _words(_SAME)
    for name in group.split("/")
    for ending in ("", "s")
}

MONTHS = _words(
    "january february march april may june july august september october november december"
)
QUESTION = re.compile(r"[?؟]|^\W*(?:what|when|where|which|who|whose|why|how|did|was|were)\b")
POLITE_ORDER = re.compile(r"^\W*(?:can|could|would|will) you\b(?! (?:tell|remind|remember|recall))")
ASKS_ADVICE = frozenset(_words("advice ideas recommend recommendations suggest suggestions tips"))
ASKS_WHEN = re.compile(r"\b(when|how long|(what|which) (time|day|date|week|month|year))\b")
TIME_WORDS = frozenset(
    MONTHS
    + _words("""
    yesterday today tonight tomorrow ago last next recently since days week weeks weekend month
    months year years monday tuesday wednesday thursday friday saturday sunday
    """)
) - {"may"}
