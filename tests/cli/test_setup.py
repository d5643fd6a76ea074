"""Setup's time zone, a new home's settings, and installing local transcription."""

import json

import pytest

from enso.core.errors import EnsoError
from enso.upkeep import voice
from tests.support.bot_api import BotApi
from tests.support.harness import eventually


def saved(enso):
    return json.loads(enso.home.config.read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "zone"), [([""], None), (["europe/berln", "Europe/Berlin"], "Europe/Berlin")]
)
def test_setup_shows_the_time_zone_that_it_found_and_asks(enso, typed, zone):
    enso.home.config.unlink()
    answers = ["", "", "", *typed, "terminal", "n", ""]
    environ = {"PATH": f"{enso.user_home}/bin:/usr/bin:/bin", "TZ": "Asia/Tokyo"}
    done = enso.cli("setup", input="\n".join(answers), env=environ)
    assert "The time zone is Asia/Tokyo, where it is now" in done.stdout
    assert ("write it like Europe/Berlin" in done.stderr) == bool(zone)
    assert saved(enso).get("timezone") == zone


# A Python whose environments install nothing, always hear the same, and know no model `absent`.
PYTHON = """
case "$*" in
*"-m venv"*) mkdir "$4/bin" && cp "$0" "$4/bin/python" ;;
*download*absent*) echo "404 Not Found" >&2; exit 1 ;;
*" transcribe "*) [ -f "$2" ] && [ -s "$4" ] && echo "SAY: hello" ;;
esac
"""


async def test_voice_install_makes_notes_text_and_a_failed_one_changes_nothing(enso, monkeypatch):
    with BotApi() as bot:
        enso.configure(**bot.config())
        async with enso.running():
            with monkeypatch.context() as during:
                during.setattr(voice.sys, "executable", str(enso.script("python", PYTHON)))
                await enso.call("upkeep.voice.install")
                with pytest.raises(EnsoError, match="openai/whisper-absent failed.*404 Not Found"):
                    await enso.call("upkeep.voice.install", model="absent")
            bot.say(voice=bot.file(b"OggS sound", duration=1))
            assert await eventually(bot.replies) == ["hello"]
    assert not (enso.home.runtime / "voice.draft").exists()
