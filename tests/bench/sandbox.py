"""What the sandbox adds to a turn, with each real CLI on the scripted model."""

import time
from statistics import median

from tests.bench._rig import CHATS, Api, bridge
from tests.bench.follow_up import TEXT, isolated, new_home
from tests.real.conftest import MODELS
from tests.real.model import Model

SESSIONS = 9
PAUSE = 1.0  # Keeps Enso under Telegram's rate for one chat.


def timings(provider):
    """For each new chat, its first turn and its follow-up: in the sandbox, then without."""
    with Model() as model, new_home(model, provider) as on, new_home(model, provider) as off:
        off.configure(agent={"sandbox": False})
        with bridge(on) as confined, bridge(off) as free:
            for chat in CHATS[:SESSIONS]:
                turns = []
                for each in (confined, free, confined, free):
                    turns.append(each.exchange(chat))
                    time.sleep(PAUSE)
                yield turns


def measure():
    Api.text = TEXT
    print("Median ms with and without the sandbox; targets: 150 ms more, and 10% more")
    for provider in MODELS:
        _, *rounds = timings(provider)  # The first also fills the CLI's caches.
        first, bare, then, bare_then = (median(each) * 1000 for each in zip(*rounds, strict=True))
        print(
            f"{provider:<10}first turn {first:.0f} and {bare:.0f} ({first - bare:+.0f}), "
            f"follow-up {then:.0f} and {bare_then:.0f} ({then / bare_then - 1:+.0%})",
            flush=True,
        )


def main():
    isolated(__spec__.name, measure)


if __name__ == "__main__":
    main()
