"""The least that a Trio and httpx bridge can do: poll, spawn, reply. It stores nothing."""

import json
import sys

import httpx
import trio

api, provider = sys.argv[1:]


async def answer(client, message):
    ran = await trio.run_process([provider], stdin=message["text"].encode(), capture_stdout=True)
    text = json.loads(ran.stdout)["result"]
    await client.post(f"{api}/sendMessage", json={"chat_id": message["chat"]["id"], "text": text})


async def poll():
    offset = 0
    async with httpx.AsyncClient(timeout=60) as client, trio.open_nursery() as nursery:
        while True:
            polled = await client.post(f"{api}/getUpdates", json={"offset": offset, "timeout": 45})
            for update in polled.json()["result"]:
                offset = update["update_id"] + 1
                nursery.start_soon(answer, client, update["message"])


trio.run(poll)
