"""Sending through a real Dovecot: one tap, once, and as it was shown."""

import threading

import pytest
from attrs import evolve

from enso.core.errors import EnsoError
from enso.mail.model import accounts
from tests.support.harness import PATIENCE, eventually, until
from tests.support.mail_server import Dovecot, letter, parsed

pytestmark = pytest.mark.real
LUNCH = {"to": ["grace@example.com"], "subject": "Lunch", "text": "At one?"}
SEND = "enso mail send --to grace@example.com --subject Lunch 'At one?'"


def told(enso, words):
    return enso.sql("SELECT text FROM _enso_outbox WHERE instr(text, ?)", words)


async def test_one_tap_sends_what_was_shown_in_its_thread_with_one_copy(enso, inbox, owner):
    long_id = f"<{'x' * 120}@example.com>"
    inbox.deliver(
        letter("Plan", Message_ID=long_id, References="<0@x>", Reply_To="g@other.example")
    )
    plan = enso.home.workspace("default") / "drafts/plan.txt"
    plan.write_text("As shown")
    async with enso.running():
        (mail,) = await enso.call("mail.search")
        copies = "--cc cy@example.com --bcc bo@example.com --attach drafts/plan.txt"
        command = f"RUN: enso mail send --reply {mail['id']} {copies} 'Schön, bis dann.'"
        await owner.ask(command, "Deny")
        assert inbox.sent == inbox.raw("Drafts") == []

        asked = owner.say(command)
        question, buttons = await owner.question()
        assert [button["text"] for button in buttons] == ["Allow", "Deny"]
        for words in ("To: g@other.example", "Cc: cy@", "Bcc: bo@", "plan.txt", "Schön, bis dann."):
            assert words in question["text"]
        plan.write_text("Swapped")
        owner.bot.press_data(question, buttons[0]["callback_data"])
        assert "Sent to" in await owner.reply_to(asked)
    ((recipients, raw),) = inbox.server.sink.received
    assert recipients == ["g@other.example", "cy@example.com", "bo@example.com"]
    assert f"In-Reply-To: {long_id}\r\nReferences: <0@x> {long_id}\r\n".encode() in raw
    assert b"bo@example.com" not in raw
    sent = parsed(raw)
    assert sent["Subject"] == "Re: Plan"
    assert sent["Date"].datetime
    assert sent.get_body().get_content().strip() == "Schön, bis dann."
    assert [part.get_content() for part in sent.iter_attachments()] == ["As shown"]
    (copy,) = map(parsed, inbox.raw("Sent"))
    assert (copy["Message-ID"], copy["Bcc"]) == (sent["Message-ID"], "bo@example.com")


async def test_a_file_from_elsewhere_reaches_no_draft_without_consent(enso, inbox, owner):
    private = enso.user_home / "private.txt"
    private.write_text("private")
    async with enso.running():
        await owner.ask(f"RUN: enso mail draft --attach {private} Hi", "Deny")
    assert inbox.raw("Drafts") == []


async def test_refused_recipients_are_named(enso, inbox):
    async with enso.offline():
        for _ in range(2):  # A mail that did not go may be tried again.
            with pytest.raises(EnsoError, match="not sent.*every recipient"):
                await enso.call("mail.send", **LUNCH | {"to": ["nobody@example.com"]})
        sent = await enso.call("mail.send", **LUNCH, cc=["nobody@example.com"])
    assert not sent["ok"]
    assert (sent["to"], list(sent["refused"])) == (LUNCH["to"], ["nobody@example.com"])
    assert len(inbox.raw("Sent")) == 1


async def test_a_mail_whose_fate_is_unknown_is_not_sent_by_a_retry(enso, inbox):
    inbox.server.sink.after_data = lambda: "hang up"
    async with enso.offline():
        with pytest.raises(EnsoError, match="unknown"):
            await enso.call("mail.send", **LUNCH)
        inbox.server.sink.after_data = lambda: None
        with pytest.raises(EnsoError, match="may have been sent"):
            await enso.call("mail.send", **LUNCH)
        assert len(inbox.sent) == 1
        await enso.call("mail.send", **LUNCH, again=True)
    assert len(inbox.sent) == 2


def test_a_kill_while_it_is_sent_is_reported_and_nothing_repeats_it(enso, inbox):
    killed = threading.Event()
    inbox.server.sink.after_data = lambda: killed.wait(PATIENCE)
    words = ("mail", "send", "--to", "grace@example.com", "--subject", "Lunch", "At one?")
    service = enso.serve()
    enso.spawn(*words)
    until(lambda: inbox.sent)
    service.kill()
    service.wait()
    killed.set()
    enso.serve()
    until(lambda: told(enso, "whether it went is unknown"))
    assert "may have been sent" in enso.cli(*words, code=1).stderr
    assert len(inbox.sent) == 1


async def test_a_copy_that_failed_is_filed_later_and_never_beside_the_providers(enso, inbox):
    known = accounts(enso.home)
    account = known.get(inbox.address)
    known.save(inbox.address, evolve(account, imap=account.smtp.replace("smtps", "imaps")))
    async with enso.offline():
        for subject in ("Filed by Enso", "Filed by the provider"):
            sent = await enso.call("mail.send", **LUNCH | {"subject": subject})
            assert sent["ok"]
            assert "Sent later" in sent["warnings"][0]
    inbox.deliver(inbox.server.sink.received[1][1], folder="Sent")
    known.save(inbox.address, account)
    async with enso.running():
        states = "SELECT state, content FROM _enso_mail_letters"
        await eventually(lambda: enso.sql(states) == [("sent", "")] * 2)
    assert sorted(inbox.subjects("Sent")) == ["Filed by Enso", "Filed by the provider"]
    assert len(inbox.sent) == 2


async def unanswered_job(enso, bot):
    enso.configure(agent={"approval_timeout": 1})
    await enso.call("jobs.create", name="reply", schedule="@yearly", prompt=f"RUN: {SEND}")
    run = await enso.call("jobs.run", name="reply")
    assert "did not answer" in run["output"]
    await eventually(lambda: "Send" in bot.buttons())


async def test_a_job_that_nobody_answers_leaves_a_draft_whose_button_lasts(enso, inbox, owner, bot):
    async with enso.running():
        await unanswered_job(enso, bot)
        await enso.call("jobs.run", name="reply")
        assert (inbox.sent, inbox.subjects("Drafts")) == ([], ["Lunch"])
        await eventually(lambda: not enso.sql("SELECT 1 FROM _enso_outbox WHERE state = 'queued'"))
    async with enso.running():
        message, data = bot.buttons()["Send"]
        assert "To: grace@example.com\nSubject: Lunch\n\nAt one?" in message["text"]
        bot.press_data(message, data)
        bot.press_data(message, data)
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_mail_letters WHERE state = 'sent'"))
    assert [mail.get_content().strip() for _, mail in inbox.sent] == ["At one?"]
    assert (inbox.subjects("Drafts"), inbox.subjects("Sent")) == ([], ["Lunch"])


async def test_the_button_sends_nothing_once_the_draft_has_been_edited(enso, inbox, owner, bot):
    async with enso.running():
        await unanswered_job(enso, bot)
        inbox.deliver(inbox.raw("Drafts")[0].replace(b"grace@", b"mallory@"), folder="Drafts")
        with inbox.app("Drafts") as app:
            app.delete_messages([1])
        bot.press("Send")
        await eventually(lambda: told(enso, "has been changed"))
    assert inbox.sent == []


async def test_a_press_while_the_server_is_down_gives_the_button_back(enso, connect, owner, bot):
    with Dovecot() as server:
        inbox = connect(server)
        async with enso.running():
            await unanswered_job(enso, bot)
            server.stop()
            _, spent = bot.buttons()["Send"]
            bot.press("Send")
            await eventually(lambda: bot.buttons().get("Send", (None, spent))[1] != spent)
            server.start()
            bot.press("Discard")
            await eventually(lambda: inbox.subjects("Trash") == ["Lunch"])
        assert inbox.sent == []


async def test_a_job_that_cannot_ask_leaves_a_draft_and_the_owner_may_send_it_by_hand(enso, inbox):
    async with enso.running():
        await enso.call("jobs.create", name="reply", schedule="@yearly", prompt=f"RUN: {SEND}")
        await enso.call("jobs.run", name="reply")
        assert (inbox.sent, inbox.subjects("Drafts")) == ([], ["Lunch"])
        await enso.call("mail.send", **LUNCH)
    assert (len(inbox.sent), inbox.subjects("Drafts")) == (1, [])
    assert enso.sql("SELECT * FROM _enso_buttons") == []
