"""What each program writes into its history beside the words of people stays out of memory."""

import pytest

from enso.memory.history.export import Export
from tests.memory.exports import ISO, SAID, as_lines, chatgpt_conversation

ASK, ANSWER, THANKS = SAID


@pytest.fixture
def read(tmp_path):
    def imported(source, records):
        (tmp_path / "file").write_text(as_lines(records))
        export = Export(tmp_path / "file", source, "default")
        return [message for each in export.read() for message in each]

    return imported


def texts(messages):
    return [message.text for message in messages]


def record(id, parent, type, content, **more):
    place = {"uuid": id, "parentUuid": parent, "sessionId": "s", "timestamp": ISO[0]}
    return place | {"type": type, "message": {"content": content}} | more


def text(words):
    return {"type": "text", "text": words}


def queued(prompt, **more):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt} | more}


SESSION = [
    record("start", None, "user", "NOISE", isMeta=True),
    record("ask", "start", "user", ASK, origin={"kind": "human"}, promptSource="typed"),
    record("answer", "ask", "assistant", [text(ANSWER)]),
]


@pytest.mark.parametrize(
    "written",
    [
        "<bash-stdout>3 passed</bash-stdout><bash-stderr>warning</bash-stderr>",
        "<bash-stdout>a</bash-stdout>b\n</bash-stdout><bash-exit-code>0</bash-exit-code>",
        "<bash-input>ls</bash-input><bash-stdout>a</bash-stdout>",
        "<local-command-stdout>Set the model</local-command-stdout>",
        "<task-notification>done</task-notification>\nRead the output file: /tmp/1.output",
        '<teammate-message teammate_id="tester">All green</teammate-message>',
        'Another Claude session sent a message:\n<agent-message from="a">Hi</agent-message>',
        "<system-reminder>a</system-reminder><system-reminder>b</system-reminder>",
        "This session is being continued from a previous conversation that ran long.",
        "Stop hook feedback:\nThe linter failed.",
        [text("[Request interrupted by user for tool use]")],
        [{"type": "tool_result", "content": "a"}, text("The tool is ready.")],
        {"origin": {"kind": "peer"}},
        {"promptSource": "system"},
        queued("NOISE", commandMode="task-notification"),
        queued("NOISE", commandMode="prompt", origin={"kind": "peer"}),
    ],
)
def test_what_claude_code_wrote_is_not_the_owners_and_abandons_nothing(read, written):
    if isinstance(written, dict):
        stray = record("stray", "start", "user", "NOISE") | written
    else:
        stray = record("stray", "start", "user", written)
    assert texts(read("claude-code", [*SESSION, stray])) == [ASK, ANSWER]
    after = [record("thanks", "stray", "user", THANKS), record("ok", "thanks", "assistant", "OK")]
    assert texts(read("claude-code", [*SESSION, stray, *after])) == [*SAID, "OK"]


@pytest.mark.parametrize(
    ("content", "typed"),
    [
        ("Why is <bash-stdout>a</bash-stdout> in the log?", None),
        ("<system-reminder> is a tag, isn't it?", None),
        ("<div>Hello</div>", None),
        ("<ide_selection>a</ide_selection><ide_opened_file>b</ide_opened_file>Fix it", "Fix it"),
        ([text("[Request interrupted by user]"), text("Use tabs")], "Use tabs"),
        ("<user-memory-input>Use tabs</user-memory-input>", "Use tabs"),
        ('Read <pasted_content id="1">this</pasted_content id="1">', "Read this"),
        (
            "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n"
            "<command-args>the build</command-args>",
            "/fix the build",
        ),
    ],
)
def test_what_was_typed_to_claude_code_is_kept(read, content, typed):
    session = [*SESSION, record("more", "answer", "user", content)]
    assert texts(read("claude-code", session)) == [ASK, ANSWER, typed or content]


def test_a_rewind_abandons_a_conversation_only_once_it_is_answered(read):
    session = [*SESSION, record("again", "start", "user", THANKS)]
    assert texts(read("claude-code", session)) == SAID
    session.append(record("ok", "again", "assistant", "OK"))
    assert texts(read("claude-code", session)) == [THANKS, "OK"]


def event(id, parent, role, words, **more):
    message = {"role": role, "content": [text(words)]} | more
    return {
        "type": "message",
        "id": id,
        "parentId": parent,
        "timestamp": ISO[0],
        "message": message,
    }


def context(name, heading="Sender (untrusted metadata):"):
    return f'{heading}\n```json\n{{\n  "name": "{name}"\n}}\n```\n\n'


STARTUP = (
    "[Startup context loaded by runtime]\nNOISE\n\n[Untrusted daily memory: memory/a.md]\n"
    "BEGIN_QUOTED_NOTES\nNOISE\nEND_QUOTED_NOTES\n[Untrusted daily memory: memory/b.md]\n"
    "BEGIN_QUOTED_NOTES\nNOISE\nEND_QUOTED_NOTES\n\n"
)


@pytest.mark.parametrize(
    "wrapped",
    [
        "[media attached: 2 files]\n[media attached 1/2: /a.jpg (image/jpeg)]\n"
        "To send an image back, prefer NOISE.\n@@<media:image> (2 images)\n%%",
        "System: [2026-03-08 00:00:01 UTC] Exec completed :: NOISE\nSystem: NOISE\n\n@@%%",
        "System (untrusted): [2026-03-08 00:00:01 UTC] NOISE\n\nNOISE\n\n@@%%",
        "[Thread history - for context]\n[Slack Sam Sun 2026-03-08 00:00 UTC] NOISE\n\nNOISE\n@@%%",
        "Note: The previous agent run was aborted by the user. NOISE\n\n@@%%",
        "Delivery: to send a message, use the `message` tool.\n\n@@%%",
        "Context:\n<active_memory_plugin>NOISE</active_memory_plugin>\n\n@@%%",
        "@@Recent messages (chronological): ⟦openclaw:ctx⟧\n#1 Sam: NOISE\n#2 Sam: NOISE\n\n%%",
        f"{STARTUP}@@%%",
        "@@%%\n\nContext: ⟦openclaw:ctx⟧\nNOISE",
        "@@%%\n\n[Bootstrap truncation warning]\nNOISE",
        "@@%%\n\n<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>\nNOISE\n<<<END_OPENCLAW_INTERNAL_CONTEXT>>>",
        '@@%%\n\n<file name="a.txt" mime="text/plain">\nNOISE\n</file>',
        "@@[Image]\nUser text:\n%%\nDescription:\nNOISE\n\nNOISE",
        "@@[Image 1/2]\nDescription:\nNOISE\n\n[Audio]\nTranscript:\n%%",
        "[Audio]\nUser text:\n[Signal Dana id:7 2026-03-08 00:00] <media:audio>\nTranscript:\n%%",
        "@@[Discord Guild #trips channel id:1 +5s Sun 2026-03-08 00:00 UTC] Dana (dana_7): %%",
        "[Telegram Trips id:-100 2026-03-08 00:00 UTC] Dana (7): %%\n[message_id: 4]",
    ],
)
def test_openclaws_wrapping_is_taken_off(read, wrapped):
    words = wrapped.replace("@@", context("Dana")).replace("%%", ASK)
    (message,) = read("openclaw", [event("a", None, "user", words)])
    assert (message.sender, message.text) == ("Dana", ASK)


@pytest.mark.parametrize(
    "words",
    [
        "System: Debian 12",
        "Delivery: Tuesday",
        "Job\nDescription:\nCook",
        f"See:\n{context('A')}Eh?",
    ],
)
def test_words_that_only_resemble_openclaws_wrapping_are_kept(read, words):
    assert texts(read("openclaw", [event("a", None, "user", words)])) == [words]


@pytest.mark.parametrize(
    "prompt",
    [
        f"{STARTUP}A new session was started via /new or /reset.",
        "System: [2026-03-08 00:00:01 UTC] NOISE\n\nAn async command you ran earlier ended.",
        "A scheduled reminder has been triggered. NOISE",
        "[Sun 2026-03-08 00:00 UTC] [Queued announce messages while agent was busy]\n\nNOISE",
        '[Sun 2026-03-08 00:00 UTC] A background task "NOISE" just completed.',
        "[Inter-session message] NOISE",
        "Look at my calendar.\nCurrent time: Sunday, March 8th, 2026 - 12:00 AM (UTC)",
    ],
)
def test_openclaws_own_prompts_are_left_out_with_their_replies(read, prompt):
    events = [event("a", None, "user", prompt), event("b", "a", "assistant", "NOISE")]
    assert texts(read("openclaw", [*events, event("c", "b", "user", ASK)])) == [ASK]


def test_messages_that_openclaw_queued_are_each_their_senders(read):
    items = [
        f"---\nQueued #1\n{STARTUP}A new session was started via /new.",
        f"---\nQueued #2 (from Dana)\n{ASK}",
        f"---\nQueued #3\n{context('Sam', 'Conversation info: ⟦openclaw:ctx⟧')}{THANKS}",
    ]
    events = [
        event("a", None, "user", "\n\n".join(["[Queued messages while agent was busy]", *items])),
        event("b", "a", "assistant", f"<thinking>NOISE</thinking>{ANSWER}\nMEDIA:/tmp/a.png"),
        event("c", "a", "assistant", "NOISE", model="gateway-injected"),
        event("d", "c", "user", "Bye"),
    ]
    messages = read("openclaw", events)
    assert texts(messages) == [ASK, THANKS, ANSWER, "Bye"]
    assert [message.sender for message in messages] == ["Dana", "Sam", "OpenClaw", "Owner"]
    assert len({message.external_id for message in messages}) == 4


@pytest.mark.parametrize(
    ("parts", "metadata", "kept"),
    [
        (["NOISE"], {"is_thinking_preamble_message": True}, []),
        ([f"{ANSWER} :contentReference[oaicite:0]{{index=0}}"], {}, [ANSWER]),
        ([f':::writing{{variant="document" id="1"}}\n{ANSWER}\n:::'], {}, [ANSWER]),
        (["<box>NOISE</box>"], {"model_dil_v2": {"fallbackMarkdown": ANSWER}}, [ANSWER]),
        ([{"content_type": "audio_transcription", "text": ANSWER}], {}, [ANSWER]),
        ([{"content_type": "tether_quote", "text": "NOISE"}], {}, []),
    ],
)
def test_chatgpts_reply_is_what_the_app_showed(read, parts, metadata, kept):
    conversation = chatgpt_conversation()
    message = conversation["mapping"]["answer"]["message"]
    message |= {"content": {"parts": parts}, "metadata": metadata}
    message["author"]["metadata"] = {"real_author": "tool:web"}  # Any reply that used a search.
    assert texts(read("chatgpt", [conversation])) == [ASK, *kept, THANKS]


@pytest.mark.parametrize(
    "reply",
    [
        f"```\nThis block is not supported on your current device yet.\n```\n\n{ANSWER}",
        f"<antThinking>NOISE</antThinking>\n\n{ANSWER}",
        f'<antArtifact identifier="a" type="text/markdown">\n{ANSWER}\n</antArtifact>',
    ],
)
def test_the_claude_apps_markup_is_left_out_of_replies_only(read, reply):
    messages = [
        {"sender": "human", "text": reply, "created_at": ISO[0]},
        {"sender": "assistant", "text": reply},
        {"sender": "assistant", "content": [text(reply)]},
    ]
    assert texts(read("claude", [{"chat_messages": messages}])) == [reply, ANSWER, ANSWER]
