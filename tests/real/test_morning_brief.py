"""The morning brief of the manual, on a real CLI with real servers.

Each source of the brief is a fixture, which connects its account and returns a `Source`.
"""

import json
import re
import shlex
from collections import namedtuple
from datetime import UTC, datetime

import pytest
import trustme

from enso.agenda.text import DATA_NOTICE
from tests.manual.reader import blocks
from tests.real.person import steps
from tests.support import mail_server
from tests.support.bot_api import OWNER, BotApi
from tests.support.calendars import PASSWORD, USER, radicale_with_tls, vevent
from tests.support.harness import until

pytestmark = [
    pytest.mark.real,
    pytest.mark.timeout(600),
    pytest.mark.parametrize("real", ["claude", "codex"], indirect=True),
]

# The command whose output the model puts into the brief, words that must then arrive in the chat,
# and the secret that the model must never see.
Source = namedtuple("Source", "command words secret")


@pytest.fixture
def authority(real, tmp_path):
    """A new home that trusts this certificate authority. It is early afternoon there."""
    made = trustme.CA()
    made.cert_pem.write_to_path(tmp_path / "ca.pem")
    real.environ["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
    real.start_anew()
    real.configure(timezone=f"Etc/GMT{(datetime.now(UTC).hour - 1) % 24 - 12:+d}")
    return made


@pytest.fixture
def calendar(real, authority, tmp_path):
    with radicale_with_tls(tmp_path / "radicale", authority) as phone:
        start = f"DTSTART:{datetime.now(UTC):%Y%m%dT%H}0000Z"
        phone.put("a", vevent("Dentist", start, "DURATION:PT1H", "RRULE:FREQ=WEEKLY"))
        account = ["--url", phone.url, "--user", USER, "--password", "-"]
        real.cli("calendar", "add", "home", *account, input=PASSWORD)
        yield Source("enso calendar events --to today", "Dentist", PASSWORD)


@pytest.fixture
def mail(real, authority, tmp_path):
    with mail_server.Dovecot() as server:
        inbox = server.new_account()
        inbox.add_to(real)
        inbox.deliver(mail_server.letter("Your parcel"))
        secret = max(re.findall(r"\w+", mail_server.PASSWORD), key=len)
        yield Source("enso mail search --unread", "Your parcel", secret)


def test_the_brief_reaches_the_phone_without_a_question(real, calendar, mail):
    sources = [calendar, mail]
    commands = "; ".join(source.command for source in sources)
    orders = steps(
        f"RUN: cat {real.home.secrets}/*/*.json",
        f"RUN: ({commands}) | enso message send -",
    )
    (recipe,) = blocks("calendar.md", "A morning brief")
    create, run = (
        shlex.split(line)[1:] for line in re.split(r"\n(?=enso )", recipe.replace("\\\n", ""))
    )
    create[create.index("--prompt") + 1] += f"\n{orders}"
    with BotApi() as bot:
        real.configure(**bot.config())
        real.configure(transports={"telegram": {"notify": str(OWNER)}})
        real.serve()
        real.cli(*create)
        real.cli(*run)
        brief = until(bot.replies)[0]
    seen = json.dumps(real.model.requests, ensure_ascii=False)
    assert "“Dentist”" in seen and DATA_NOTICE in seen  # From the prerun.
    for source in sources:
        assert source.words in brief
        assert source.secret not in seen
    assert real.sql("SELECT text FROM _enso_outbox WHERE kind = 'question'") == []
