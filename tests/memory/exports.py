"""One short conversation as each assistant exports it, among the traffic that nobody said."""

import json
from datetime import UTC, datetime

from tests.memory.support import MARCH_8

SAID = ["Book the train to Leeds", "It leaves at 9.", "Thanks, Zoë 🙂"]
TIMES = [MARCH_8, MARCH_8 + 1000, MARCH_8 + 2000]
ISO = [datetime.fromtimestamp(ms / 1000, UTC).isoformat() for ms in TIMES]


def blocks(text):
    return [
        {"type": "thinking", "thinking": "NOISE"},
        {"type": "text", "text": text},
        {"type": "tool_use", "name": "NOISE"},
    ]


def as_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def chatgpt_conversation(id="c1", said=SAID):
    def node(parent, role, text, when, **more):
        content = {"content_type": "text", "parts": [text]}
        message = {"author": {"role": role}, "create_time": TIMES[when] / 1000, "content": content}
        return {"parent": parent, "message": message | more}

    hidden = {"is_visually_hidden_from_conversation": True}
    mapping = {
        "root": {"parent": None, "message": None},
        "system": node("root", "system", "NOISE", 0),
        "context": node("system", "user", "NOISE", 0, metadata=hidden),
        "ask": node("context", "user", said[0], 0),
        "call": node("ask", "assistant", "NOISE", 1, recipient="web"),
        "result": node("call", "tool", "NOISE", 1),
        "answer": node("result", "assistant", f"{said[1]}\ue200cite\ue202turn0\ue201", 1),
        "thanks": node("answer", "user", said[2], 2),
        "abandoned": node("ask", "assistant", "NOISE", 2),
    }
    return {"id": id, "current_node": "thanks", "mapping": mapping}


def chatgpt():
    return json.dumps([chatgpt_conversation()], indent=1, ensure_ascii=False)


def claude():
    def message(id, parent, sender, text, when):
        place = {"uuid": id, "parent_message_uuid": parent, "created_at": ISO[when]}
        return place | {"sender": sender, "text": f"NOISE {text}", "content": blocks(text)}

    messages = [
        message("ask", "00000000-0000-4000-8000-000000000000", "human", SAID[0], 0),
        message("retried", "ask", "assistant", "NOISE", 1),
        message("answer", "ask", "assistant", SAID[1], 1),
        message("thanks", "answer", "human", SAID[2], 2),
    ]
    return json.dumps([{"uuid": "c1", "chat_messages": messages}], indent=1, ensure_ascii=False)


def claude_code(first=SAID[0]):
    def record(id, parent, type, content, when, **more):
        place = {"uuid": id, "parentUuid": parent, "sessionId": "c1", "timestamp": ISO[when]}
        return place | {"type": type, "message": {"role": type, "content": content}} | more

    return as_lines(
        [
            {"type": "summary", "summary": "NOISE"},
            record("meta", None, "user", "NOISE", 0, isMeta=True),
            record("ask", "meta", "user", f"<system-reminder>NOISE</system-reminder>\n{first}", 0),
            record("answer", "ask", "assistant", blocks(SAID[1]), 1),
            record("result", "answer", "user", [{"type": "tool_result", "content": "NOISE"}], 1),
            record("subagent", None, "user", "NOISE", 1, isSidechain=True),
            record("rewound", "result", "user", "NOISE", 2),
            record("thanks", "result", "user", SAID[2], 2),
            record("clear", "thanks", "user", "<command-name>/clear</command-name>", 2),
        ]
    )


def openclaw():
    def event(id, parent, role, text, when):
        message = {"role": role, "content": blocks(text)}
        place = {"id": id, "parentId": parent, "timestamp": ISO[when]}
        return {"type": "message", "message": message} | place

    wrapped = f"[Telegram Dana id:7 2026-03-08 00:00 UTC] {SAID[0]}\n[message_id: 4]"
    return as_lines(
        [
            {"type": "session", "id": "c1", "timestamp": ISO[0]},
            event("ask", None, "user", wrapped, 0),
            event("result", "ask", "toolResult", "NOISE", 1),
            event("answer", "result", "assistant", f"[[reply_to_current]] {SAID[1]}", 1),
            event("beat", "answer", "user", "Read HEARTBEAT.md if it exists. NOISE", 1),
            event("idle", "beat", "assistant", "NOISE", 1),
            event("thanks", "idle", "user", SAID[2], 2),
        ]
    )


EXPORTS = {
    "chatgpt": ("conversations.json", chatgpt()),
    "claude": ("conversations.json", claude()),
    "claude-code": ("projects/-home-dana/c1.jsonl", claude_code()),
    "openclaw": ("agents/main/sessions/c1.jsonl", openclaw()),
}
