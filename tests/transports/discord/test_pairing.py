"""Pairing through the wizard, and what a home without Discord pays for it."""

import json
import re
import sys
import threading

import pytest

from tests.support.discord_api import DiscordApi
from tests.support.discord_world import OWNER, TOKEN
from tests.support.harness import until


@pytest.mark.slow
def test_the_wizard_gives_an_invite_link_and_ends_with_an_answer(enso):
    enso.home.config.unlink()
    folder = enso.home.cache / "connect"
    with DiscordApi() as discord:
        discord.gateway.may_read_content = False

        def owner():
            until((folder / "listening").exists)
            discord.say(json.loads((folder / "pairing.json").read_text())["code"])

        threading.Thread(target=owner, daemon=True).start()
        answers = "\n".join(["", "", "", "", "discord", TOKEN, "n", ""])
        path = {"PATH": f"{enso.user_home}/bin:/usr/bin:/bin"}
        done = enso.cli("setup", "--api-url", f"{discord.url}/api/v10", input=answers, env=path)
        assert discord.replies()[-1] == "ok"
    assert "authorize?client_id=901&scope=bot&permissions=309237763136" in done.stdout
    assert "Bot page, switch on Message Content Intent." in done.stdout
    saved = json.loads(enso.home.config.read_text())
    assert saved["transports"]["discord"]["allowed_users"] == [OWNER]
    assert saved["bindings"] == {f"discord:dm:{OWNER}": "default"}


@pytest.mark.slow
def test_a_service_without_discord_loads_only_its_description(enso, bot):
    report = enso.user_home / "imports.txt"
    wrapper = enso.script("traced", f'exec "{sys.executable}" -I -v -m enso "$@" 2>"{report}"')
    enso.command = [str(wrapper)]
    enso.serve()
    bot.say("hello")
    until(bot.replies)
    loaded = re.findall(r"import 'enso\.transports\.discord\.(\w+)'", report.read_text())
    assert sorted(loaded) == ["platform", "settings"]
