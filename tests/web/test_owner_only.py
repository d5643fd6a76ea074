import os
import socket

import httpx
import pytest

from enso.sandbox.reach import Reach, policy_for
from enso.settings.format import config_source
from enso.web import accounts, guard, process
from enso.web.app import PAGES, application
from tests.web.conftest import KEY
from tests.web.months import add_months


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1:8787")


async def test_nothing_is_shown_without_the_key_and_no_page_repeats_it(enso):
    async with enso.offline():
        await add_months(enso, days=30)
    async with application(enso.home, KEY) as app, client_of(app) as client:
        for path in [*PAGES, "/?key=", f"/?key={KEY[:-1]}", "/?key=é"]:
            refusal = await client.get(path)
            assert refusal.status_code == 403 and "enso web status" in refusal.text
        assert not client.cookies

        page = await client.get(f"/memory?q=allotment&key={KEY}")
        assert "day1" in page.text and KEY not in page.text + str(page.headers)
        assert page.headers["referrer-policy"] == "no-referrer"
        assert (await client.get("http://127.0.0.1:9000/memory")).status_code == 200  # A tunnel.


async def test_a_cookie_is_good_only_for_the_account_that_brought_the_key(enso, monkeypatch):
    async with application(enso.home, KEY) as app, client_of(app) as client:
        monkeypatch.setattr(guard, "account_of", lambda *_: 1000)  # A test has but one account.
        await client.get("/beats", params={"key": KEY})
        for account, status in ((1001, 403), (None, 403), (1000, 200)):
            monkeypatch.setattr(guard, "account_of", lambda *_, account=account: account)
            assert (await client.get("/beats")).status_code == status


@pytest.mark.parametrize("find", [accounts.account_of, accounts.among_own_processes])
def test_the_account_at_the_other_end_is_found(find):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = listener.getsockname()
        with socket.create_connection(server) as client:
            assert find(client.getsockname(), server) == os.getuid()
        assert find(("127.0.0.1", 1), server) is None


def test_the_key_lasts_and_no_sandbox_holds_it(enso):
    key = process.key_of(enso.home)
    assert process.key_of(enso.home) == key
    path = enso.home.runtime / "web.key"
    reach = Reach("default", [enso.home.workspace("default")])
    policy = policy_for(enso.home, config_source(enso.home).current(), reach, enso.environ)
    assert policy.access_to(path) == "hidden"

    path.write_text("")  # An empty key would let everyone in.
    assert process.key_of(enso.home) not in ("", key)
