"""What a person is told about how a turn ended."""

from enso.authority.model import Refusal
from enso.core.wording import tool_in_words
from enso.providers.model import Outcome

_WHY_SESSION_LOST = {
    "unknown_session": "was gone",
    "unusable_session": "had grown too long or belonged to another sign-in",
}


def reply_for(outcome: Outcome, refusals: list[Refusal]) -> str:
    """What the agent wrote before a failure is still delivered, with the failure after it."""
    parts = []
    if outcome.ended_background:
        parts.append("(A command that the agent had left running was ended, to take this message.)")
    if outcome.session_lost:
        if outcome.session:
            new = "this is a new one"
        else:
            new = "the next message starts a new one"
        parts.append(f"(The earlier session {_WHY_SESSION_LOST[outcome.session_lost]}, so {new}.)")
    if outcome.text:
        parts.append(outcome.text)
    if outcome.status != "ok":
        parts.append(outcome.error)
    elif not outcome.text:
        parts.append(f"The agent finished with no answer.{_refused(refusals)}")
    return "\n\n".join(parts)


def _refused(refusals: list[Refusal]) -> str:
    said = ""
    denied = sorted({tool_in_words(each.tool) for each in refusals if each.reason != "unanswered"})
    if denied:
        said += f" It was not permitted to use: {'; '.join(denied)}."
    unanswered = sorted(
        {tool_in_words(each.tool) for each in refusals if each.reason == "unanswered"}
    )
    if unanswered:
        said += f" Nobody answered its question about: {'; '.join(unanswered)}."
    return said
