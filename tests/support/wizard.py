"""Going through `enso setup` as its owner would, with Telegram on the phone."""

import re
import subprocess
from datetime import UTC, datetime

from tests.support.bot_api import TOKEN


def pair_through_setup(argv, env, bot, *, about_the_agent=(), install_service):
    """Answer each question and send the code to the bot. Returns what setup printed."""
    # It is early afternoon in this zone, so no job's slot comes during the test.
    zone = f"Etc/GMT{(datetime.now(UTC).hour - 1) % 24 - 12:+d}"
    answers = [*about_the_agent, zone, "telegram", TOKEN, "y" if install_service else "n"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # In a session of its own it has no terminal, and so reads the token from stdin.
    with subprocess.Popen(
        [*argv, "--api-url", bot.url], env=env, text=True, start_new_session=True, **pipes
    ) as setup:
        print(*answers, sep="\n", file=setup.stdin)
        setup.stdin.close()
        printed = ""
        for line in setup.stdout:
            printed += line
            if "Waiting" in line:
                bot.say(re.search(r"\b[A-Z0-9]{8}\b", line)[0])
    assert setup.returncode == 0, printed
    return printed
