"""The loopback servers, driven by the official clients, which know nothing of Enso."""

import asyncio  # noqa: TID251
import queue
import urllib.request

import pytest
import telegram
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError
from slack_sdk.socket_mode import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
from telegram import error

from tests.support.bot_api import OWNER, TOKEN, BotApi
from tests.support.harness import PATIENCE, until
from tests.support.slack_api import APP_TOKEN, BOT, BOT_TOKEN, GENERAL, SlackApi


@pytest.mark.filterwarnings("ignore::telegram.warnings.PTBDeprecationWarning")
def test_python_telegram_bot_agrees_with_the_bot_api():
    async def drive(api, bot):
        api.say("hi", document=api.file(b"data", file_name="a.txt"))
        (update,) = await bot.get_updates()
        assert await bot.get_updates() == (update,)
        assert await bot.get_updates(offset=update.update_id + 1) == ()
        file = await bot.get_file(update.message.document.file_id)
        assert await file.download_as_bytearray() == b"data"

        keys = telegram.InlineKeyboardMarkup(
            [[telegram.InlineKeyboardButton("Go", callback_data="g")]]
        )
        sent = await bot.send_message(OWNER, "😀" * 4096, reply_markup=keys)
        press = api.press("Go")
        query = (await bot.get_updates())[0].callback_query
        assert (query.data, query.message.message_id) == ("g", sent.message_id)
        assert await query.answer("Done") and api.answers[press] == "Done"
        await sent.edit_text("short")
        await bot.send_document(OWNER, b"bytes", filename="b.bin", caption="c")
        assert api.uploads[0]["file"] == ("b.bin", b"bytes")

        half = [telegram.MessageEntity("bold", 0, 1)]
        api.blocked.add(7)
        for call, kind, words in (
            (bot.send_message(OWNER, "x" * 4097), error.BadRequest, "too long"),
            (bot.send_message(OWNER, " "), error.BadRequest, "empty"),
            (bot.send_message(OWNER, "😀", entities=half), error.BadRequest, "entities"),
            (sent.edit_text("short"), error.BadRequest, "not modified"),
            (bot.send_message(7, "x"), error.Forbidden, "blocked"),
        ):
            with pytest.raises(kind, match=words):
                await call
        with pytest.raises(error.RetryAfter):
            for _ in range(100):
                await bot.send_message(OWNER, "x")
        api.webhook = True
        with pytest.raises(error.Conflict):
            await bot.get_updates()

    async def main(api):
        async with telegram.Bot(TOKEN, f"{api.url}/bot", f"{api.url}/file/bot") as bot:
            await drive(api, bot)

    with BotApi(burst=3) as api:
        asyncio.run(main(api))


def test_slack_sdk_agrees_with_the_web_api():
    with SlackApi(burst=5) as api:
        client = WebClient(BOT_TOKEN, f"{api.url}/api/")
        assert client.auth_test()["user_id"] == BOT
        said = [api.say(str(n), GENERAL) for n in range(20)]
        pages = client.conversations_history(channel=GENERAL, oldest=said[0])
        assert [m["ts"] for page in pages for m in page["messages"]] == said[:0:-1]

        metadata = {"event_type": "t", "event_payload": {"k": "v"}}
        ts = client.chat_postMessage(
            channel=GENERAL, text="a", thread_ts=said[0], metadata=metadata
        )["ts"]
        thread = client.conversations_replies(
            channel=GENERAL, ts=said[0], include_all_metadata=True
        )
        assert [message.get("metadata") for message in thread["messages"]] == [None, metadata]
        file = client.files_upload_v2(channel=GENERAL, filename="a.txt", content="data")["file"]
        headers = {"Authorization": f"Bearer {BOT_TOKEN}"}
        with urllib.request.urlopen(
            urllib.request.Request(file["url_private_download"], None, headers)
        ) as got:
            assert got.read() == b"data"

        long = [{"type": "markdown", "text": "x" * 12_001}]
        for call, code in (
            (lambda: client.chat_update(channel=GENERAL, ts=ts, text="é" * 2001), "msg_too_long"),
            (
                lambda: client.chat_postMessage(channel=GENERAL, text="x", blocks=long),
                "invalid_blocks",
            ),
            (lambda: client.chat_postMessage(channel="C99", text="x"), "channel_not_found"),
            (lambda: client.chat_delete(channel=GENERAL, ts=said[0]), "cant_delete_message"),
            (lambda: client.api_call("users.info", json={"user": BOT}), "user_not_found"),
            (lambda: client.apps_connections_open(app_token=BOT_TOKEN), "not_allowed_token_type"),
            (
                lambda: [client.chat_postMessage(channel=GENERAL, text="x") for _ in range(99)],
                "ratelimited",
            ),
        ):
            with pytest.raises(SlackApiError) as raised:
                call()
            assert raised.value.response["error"] == code
        assert raised.value.response.headers["Retry-After"] == "1"


def test_slack_sdk_agrees_with_socket_mode():
    heard = queue.Queue()

    def listener(client, request):
        client.send_socket_mode_response(SocketModeResponse(request.envelope_id))
        heard.put(request.payload["event"]["type"])

    with SlackApi() as api:
        client = SocketModeClient(APP_TOKEN, web_client=WebClient(BOT_TOKEN, f"{api.url}/api/"))
        client.socket_mode_request_listeners.append(listener)
        try:
            client.connect()
            until(lambda: api.sockets.open)
            api.say(f"<@{BOT}> hi", GENERAL)
            assert {heard.get(timeout=PATIENCE) for _ in range(2)} == {"message", "app_mention"}
            until(lambda: not api.sockets.unacknowledged)
        finally:
            client.auto_reconnect_enabled = False
            api.sockets.drop()
            client.close()
