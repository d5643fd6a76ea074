"""How much Claude Code sends to the model through Enso, beside what it sends by itself."""

import json
import subprocess
import sys

from tests.bench.follow_up import STREAMS, isolated, new_home, write_directly
from tests.real.model import Model
from tests.real.person import Person, read_file

DAYS = 30
DAY_MS = 24 * 3600 * 1000
LINE = "On day {} the {} report says that the north beds need water and the shed needs paint.\n"


class CountingModel(Model):
    """It reports a token for every four characters, since Enso acts on a session's size."""

    def anthropic(self, action, id):
        for event in super().anthropic(action, id):
            usage = event.get("message", event).get("usage")
            if usage and self.requests:
                usage["input_tokens"] = size(self.requests[-1]) // 4
            yield event


def size(request):
    return len(json.dumps(request, ensure_ascii=False))


def sent(model):
    """The characters of all requests since the last call."""
    total = sum(map(size, model.requests))
    model.requests.clear()
    return total


def requests_of(real, folder, day):
    """Two requests that each read a file of 12 KB."""
    for which in ("morning", "evening"):
        path = folder / f"{day}-{which}.txt"
        path.write_text((LINE.format(day, which) * 200)[:12_000])
        yield f"Sum up the {which} report.\n{read_file(real, path)}"


def bare_session(real, folder, texts):
    argv = ["claude", "-p", "--model", "opus", *STREAMS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, env=real.environ, cwd=folder, **pipes) as cli:
        for text in texts:
            write_directly(cli, text)


def measure():
    with CountingModel() as model, new_home(model) as ours, new_home(model) as bare:
        desk = bare.user_home / "desk"
        desk.mkdir()
        bare_session(bare, desk, ["hello"])
        directly = sent(model)
        person = Person(ours)
        try:
            person.ask("hello")
            report("A hello", sent(model), directly)
            for day in range(DAYS):
                bare_session(bare, desk, requests_of(bare, desk, day))
            directly = sent(model)
            for day in range(DAYS):
                for text in requests_of(ours, ours.home.workspace("default") / "drafts", day):
                    assert "north beds" in person.ask(f"{text}\n")
                ours.sql(f"UPDATE _enso_known_sessions SET updated_at = updated_at - {DAY_MS}")
            report(f"{DAYS} days", sent(model), directly)
        finally:
            ours.close()


def report(what, through, directly):
    print(f"{what}: {through:,} characters, bare {directly:,}: {through / directly:.2f}x")
    sys.stdout.flush()


def main():
    isolated(__spec__.name, measure)


if __name__ == "__main__":
    main()
