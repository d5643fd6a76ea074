"""The agent's own questions and plans, and edits shown as diffs."""

import json

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.authority.forms import Choice, PlanReview
from enso.providers.calls import show_edit
from enso.providers.model import AgentQuestion, Option
from tests.chat import test_approvals
from tests.support.harness import PATIENCE, eventually

chat = test_approvals.chat
on_telegram = test_approvals.on_telegram
connected = test_approvals.connected


def asking(*labels, several=False):
    options = [{"label": label} for label in labels]
    question = {"question": "Which?", "options": options, "multiSelect": several}
    return f"USE: AskUserQuestion {json.dumps({'questions': [question]})}"


def proposing(plan):
    return f"USE: ExitPlanMode {json.dumps({'plan': plan})}"


async def press(chat, label):
    await eventually(lambda: label in chat.buttons())
    chat.press(label)


async def noted(chat, words):
    await eventually(lambda: any(words in note for note in chat.notes()))


def modes(enso):
    lines = (enso.home.root / "controls.jsonl").read_text().splitlines()
    return [request["mode"] for request in map(json.loads, lines) if "mode" in request]


async def test_several_options_are_ticked_in_sight_and_then_sent(enso, chat):
    async with enso.running() as env:
        await eventually(lambda: getattr(chat, "sockets", None) is None or connected(env))
        chat.say(asking("Red", "Green", "Blue", several=True))
        await press(chat, "Blue")
        await noted(chat, "Chosen: Blue.")
        await press(chat, "Red")
        await noted(chat, "Chosen: Red, Blue.")
        await press(chat, "Done")
        await eventually(lambda: "Red, Blue" in chat.replies())


@on_telegram
async def test_a_tick_is_shown_even_if_it_comes_before_the_questions_receipt(enso, chat):
    def hold_up_the_receipt(method, params):
        if method == "sendMessage" and "Which?" in params["text"]:
            other_writer.execute("BEGIN IMMEDIATE")

    chat.before = hold_up_the_receipt
    async with enso.running():
        other_writer = apsw.Connection(str(enso.home.db))
        other_writer.set_busy_timeout(PATIENCE * 1000)
        chat.say(asking("Red", "Blue", several=True))
        await eventually(lambda: "Blue" in chat.buttons())
        pressed = chat.press("Blue")
        await eventually(lambda: chat.answers.get(pressed))
        other_writer.close()
        await noted(chat, "Chosen: Blue.")


@on_telegram
async def test_the_senders_next_message_is_the_answer_unless_it_is_a_command(enso, chat):
    async with enso.running():
        chat.say(asking("Allow", "Deny"))
        await eventually(lambda: "1. Allow" in chat.buttons())
        assert not {"Allow", "Deny"} & set(chat.buttons())
        chat.say("/help")
        await eventually(lambda: any("/plan" in reply for reply in chat.replies()))
        chat.say("Neither of them")
        await eventually(lambda: "Neither of them" in chat.replies())
        await noted(chat, "Answered: Neither of them")
    assert len(enso.calls()) == 1


@on_telegram
async def test_silence_is_told_to_the_agent_and_no_grant_answers_for_the_person(enso, chat):
    enso.configure(agent={"approval_timeout": 1})
    async with enso.running():
        chat.say("/grants add tool:ExitPlanMode")
        chat.say(proposing("Delete it all."))
        await eventually(lambda: any("got no answer in time" in each for each in chat.replies()))
        assert "allowed" not in chat.replies()[-1]


@on_telegram
async def test_a_bare_plan_command_plans_the_next_message_and_only_that(enso, chat):
    async with enso.running():
        chat.say("/plan")
        chat.say(proposing("# Steps\n\nFirst this, and then that."))
        await press(chat, "Go ahead")
        await eventually(lambda: "allowed" in chat.replies())
        assert any("First this, and then that." in reply for reply in chat.replies())
        assert "/plan" not in enso.calls()[0]["prompt"]
        chat.say("SAY: later")
        await eventually(lambda: "later" in chat.replies())
    assert modes(enso) == ["plan", "default"]


@on_telegram
async def test_a_stop_during_a_plan_leaves_the_next_turn_free_to_work(enso, chat):
    async with enso.running():
        chat.say("/plan SAY: I would do this.")
        await eventually(lambda: "Go ahead" in chat.buttons())
        chat.say("/stop")
        await noted(chat, "Closed: the agent no longer waits for it.")
        chat.say("SAY: later")
        await eventually(lambda: "later" in chat.replies())
    assert modes(enso) == ["plan", "default"]


async def test_a_plan_that_nobody_can_review_is_the_reply_and_is_not_carried_out(enso):
    async with enso.running():
        reply = await enso.ask(f"/plan {proposing('Paint it red.')}")
    assert "Paint it red." in str(reply)
    assert "Nobody was there to approve this plan" in str(reply)


def choice(*labels, several=False):
    return Choice(AgentQuestion("Which?", tuple(map(Option, labels)), several), "")


@pytest.mark.parametrize(
    ("labels", "several", "typed", "answer"),
    [
        (["Red", "Blue"], False, " 2 ", ["Blue"]),
        (["Red", "Blue"], False, "blue", ["Blue"]),
        (["Red", "Blue"], False, "1, 2", ["1, 2"]),
        (["Red", "Blue"], True, "2, 1", ["Red", "Blue"]),
        (["Red", "Blue"], False, "3", ["3"]),
        (["2", "1"], False, "1", ["1"]),
        (["Red", "Blue"], False, "Skip.", []),
    ],
)
def test_a_typed_answer_is_a_label_a_number_or_itself(labels, several, typed, answer):
    form = choice(*labels, several=several)
    form.take(typed)
    assert form.answer == answer


@given(st.lists(st.sampled_from(["Allow", "Skip", "Done", "a", "1. a", "", "x" * 50, "x" * 51])))
def test_each_button_chooses_its_own_option_and_none_looks_like_a_permission(labels):
    buttons = list(choice(*labels).buttons())
    assert "Allow" not in buttons
    assert len(buttons) == len(labels[:10]) + 2
    for label, button in zip(labels[:10], buttons, strict=False):
        form = choice(*labels)
        form.buttons()[button]()
        assert form.answer == [label]


@pytest.mark.parametrize(
    ("typed", "kind"), [("Go ahead!", "go"), ("no", "stop"), ("yes, but skip step 2", "revise")]
)
def test_only_a_plain_yes_starts_a_plan(typed, kind):
    review = PlanReview()
    review.take(typed)
    assert review.answer.kind == kind


def test_an_edit_is_shown_as_a_diff_with_its_other_arguments(tmp_path):
    edit = {"file_path": "a.py", "old_string": "x\ny", "new_string": "x\nz", "replace_all": True}
    assert show_edit(edit) == "--- a.py\n+++ a.py\n@@\n x\n-y\n+z\n\nreplace_all: true"
    file = tmp_path / "list.txt"
    file.write_text("tea\nmilk\n")
    overwrite = show_edit({"file_path": str(file), "content": "tea\ncoffee\n"})
    assert overwrite.endswith("@@\n tea\n-milk\n+coffee")
