"""The agent's own questions and plans, with each real CLI on a new home's defaults."""

import json

import pytest

from tests.real.person import Person, steps, write_file
from tests.support.bot_api import BotApi
from tests.support.harness import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]
with_questions = pytest.mark.parametrize("real", ["claude", "codex", "grok"], indirect=True)
PLAN = "1. Write the note.\n2. Read it back."


def ask(real, *questions):
    """An order to ask with the CLI's own tool. Each question is its text and whether it's multi."""
    options = [{"label": name, "description": f"Use {name}"} for name in ("Red", "Green", "Blue")]
    items = []
    for number, (text, several) in enumerate(questions):
        item = {"question": text, "options": options}
        item |= {
            "claude": {"header": "Colour", "multiSelect": several},
            "codex": {"header": "Colour", "id": f"q{number}"},
            "grok": {"multi_select": several},
        }[real.provider]
        items.append(item)
    tool = {"claude": "AskUserQuestion", "codex": "request_user_input"}
    return (
        f"TOOL: {tool.get(real.provider, 'ask_user_question')} {json.dumps({'questions': items})}"
    )


def propose(real):
    """An order to put PLAN forward in the way that this CLI has."""
    if real.provider == "claude":
        return steps([PLAN, "TOOL: ExitPlanMode {}"])
    if real.provider == "grok":
        return steps([PLAN, "TOOL: exit_plan_mode {}"])
    if real.provider == "codex":
        return steps(f"SAY: <proposed_plan>\n{PLAN}\n</proposed_plan>")
    return steps(f"SAY: {PLAN}")


def press(bot, label):
    until(lambda: label in bot.buttons())
    data = bot.buttons()[label][1]
    id = bot.press(label)
    until(lambda: id in bot.answers)
    return data


def decide(bot, label):
    data = press(bot, label)
    until(lambda: data not in [data for _, data in bot.buttons().values()])


@pytest.fixture
def bot(real):
    real.start_anew()
    with BotApi() as api:
        real.configure(**api.config())
        real.serve()
        yield api
        print(*(each["text"] for each in api.sent), sep="\n---\n")  # Shown if the test fails.


def result(bot):
    return until(lambda: next((each for each in bot.replies() if "RESULT" in each), None))


def turns_ended(real):
    return until(lambda: not real.sql("SELECT 1 FROM _enso_turns WHERE ended_at IS NULL"))


@with_questions
def test_questions_are_answered_by_a_button_by_several_and_in_words(real, bot):
    several = real.provider != "codex"
    bot.say(ask(real, ("Walls?", False), ("Doors?", several), ("Roof?", False)))
    until(lambda: "Green" in bot.buttons())
    assert not {"Allow", "Deny"} & set(bot.buttons())
    decide(bot, "Green")
    if several:
        press(bot, "Red")
        press(bot, "Blue")
    decide(bot, "Done" if several else "Blue")
    until(lambda: "Roof?" in bot.replies()[-1])
    bot.say("Slate, please")
    answers = result(bot)
    assert all(word in answers for word in ("Green", "Blue", "Slate, please")), answers
    assert ("Red" in answers) == several


@with_questions
def test_a_question_that_nobody_can_answer_does_not_hang_or_end_in_silence(real):
    real.start_anew()
    real.cli("grant", "add", "web")  # Without one, the CLI is not even offered a way to ask.
    assert "nobody is there" in real.cli("chat", ask(real, ("Walls?", False))).stdout


def test_a_plan_is_shown_whole_revised_and_then_carried_out(real, bot):
    note = real.home.workspace("default") / "drafts/note.txt"
    bot.say(f"/plan\n{propose(real)}")
    until(lambda: "Go ahead" in bot.buttons())
    assert "Write the note" in bot.replies()[-2] and "Read it back" in bot.replies()[-2]
    first = press(bot, "Revise")
    bot.say(
        f"Make it shorter.\n{propose(real)}" if real.provider != "claude" else "Make it shorter."
    )
    until(lambda: "Make it shorter." in json.dumps(real.model.requests[-1]))
    until(lambda: first not in [data for _, data in bot.buttons().values()])
    decide(bot, "Go ahead")
    turns_ended(real)
    bot.say(write_file(real, note))
    until(note.exists)
    assert not any("Allow" in each for each in bot.replies())


def test_nothing_is_edited_while_planning_and_a_cancelled_plan_ends_the_planning(real, bot):
    note = real.home.workspace("default") / "drafts/note.txt"
    bot.say(f"/plan\n{steps([PLAN, write_file(real, note)])}")
    decide(bot, "Cancel")
    until(lambda: "The plan was cancelled" in bot.replies()[-1])
    assert not note.exists()
    bot.say(write_file(real, note))
    until(note.exists)


@pytest.mark.parametrize("real", ["grok"], indirect=True)  # No other model is offered a way.
def test_a_plan_that_the_agent_begins_by_itself_is_reviewed_too(real, bot):
    note = real.home.workspace("default") / "drafts/note.txt"
    propose = [PLAN, "TOOL: exit_plan_mode {}"]
    bot.say(steps("TOOL: enter_plan_mode {}", propose, write_file(real, note)))
    until(lambda: "Go ahead" in bot.buttons())
    assert not note.exists()
    decide(bot, "Go ahead")
    result(bot)
    assert note.exists()


def test_a_question_about_an_edit_shows_a_diff(real):
    real.start_anew()
    person = Person(real)
    outside = real.user_home / "shopping.txt"
    person.say(write_file(real, outside, "coffee"))
    question = person.answer("Allow")
    if "+coffee" not in question:  # OpenCode first asks about the folder.
        question = person.answer("Allow")
    assert f"+++ {outside}" in question and "\n+coffee" in question
    until(outside.exists)
    if real.provider in ("grok", "opencode"):  # They go on in a wrapper that holds the file.
        person.reply()
        assert "sandbox has been changed" in json.dumps(real.model.requests[-1])


def test_words_show_in_the_status_message_before_the_answer_is_whole(real, bot):
    real.model.writing.clear()
    bot.say("SAY: The first words come early. | The rest comes later.")
    until(lambda: any("first words come" in each["text"] for each in list(bot.showing.values())))
    assert bot.replies() == []
    real.model.writing.set()
    assert until(bot.replies) == ["The first words come early. | The rest comes later."]
