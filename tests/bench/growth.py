"""How memory and the database grow over 10,000 turns, and what a turn costs in a full home."""

import time

from enso.core import client
from tests.bench._rig import bridge, scratch
from tests.bench.turns import converse

# 10,000 conversations and 500,000 exchanges, in every table that a turn touches.
FILL = """
CREATE TEMP TABLE n AS
    WITH RECURSIVE up(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM up WHERE i < 1000000)
    SELECT i, 'telegram:' || (1 + i / 2 % 10000) AS chat,
           'how is my day w' || i % 977 || ' w' || i % 50021 AS words FROM up;
INSERT INTO _enso_turns (identity, conversation, workspace, message, state, received_at, ended_at)
    SELECT i, chat, 'default', json_object('text', words), 'done', i, i FROM n WHERE i % 2;
INSERT INTO _enso_outbox (chat, place, kind, text, source, turn_id, state, unread, created_at)
    SELECT chat, chat, 'reply', words, 'enso', i / 2, 'delivered', 0, i FROM n WHERE i % 2;
INSERT INTO _enso_usage (at, kind, name, workspace, provider, model)
    SELECT i, 'chat', chat, 'default', 'claude', 'opus' FROM n WHERE i % 2;
INSERT INTO _enso_sessions (conversation, provider, workspace, id, totals)
    SELECT DISTINCT chat, 'codex', 'default', 'old', '{}' FROM n;
INSERT INTO _enso_messages (id, workspace, conversation, external_id, transport, channel, sender,
                            role, at, pending, words, asks, tells_time, text)
    SELECT i, 'default', chat, i, 'telegram', '', 'me', 'user', i, 0, 6, 0, 0, words FROM n;
INSERT INTO _enso_messages_index (rowid, tokens) SELECT i, words FROM n;
"""
SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"


def memory():
    """Through the terminal, because Telegram's rate would stretch this to six minutes."""
    with scratch() as enso, bridge(enso) as ours:
        ask = client.request_for("chat.ask", {"workspace": "default", "text": "How is my day?"})
        sizes = {}
        for turn in range(1, 10_001):
            assert client.send(enso.home.socket, ask)["ok"]
            if turn in (100, 1000) or turn % 2500 == 0:
                time.sleep(0.5)
                [(sizes[turn],)] = enso.sql(SIZE)
                print(f"After {turn:>6,} turns: {ours.megabytes():.1f} MB", flush=True)
        print(f"The database grew by {(sizes[10_000] - sizes[1000]) / 9000:,.0f} bytes a turn")


def cost():
    with scratch() as empty, scratch() as full:
        full.configure(retention={"days": None})  # Or the sweep would be at work on all of it.
        full.cli("status")
        full.sql(f"BEGIN; {FILL} COMMIT")
        with bridge(empty) as first, bridge(full) as second:
            figures = zip(
                ("An empty home", "A million messages"), *converse(first, second), strict=True
            )
            for name, latency, cpu in figures:
                print(f"{name}: {latency:.1f} ms to reply, {cpu:.1f} ms of CPU a turn")


def main():
    cost()
    memory()


if __name__ == "__main__":
    main()
