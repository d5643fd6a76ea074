"""The examples in docs/extending.md, added to a copy of the source and run."""

import json
import queue
import re
import shutil
import subprocess
import sys
import threading

import pytest

from tests.support.harness import PATIENCE, ROOT, until
from tests.support.loopback import Loopback

BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/extending.md").read_text())


class Pager(Loopback):
    """The service that the page supposes, with one message waiting."""

    def __init__(self):
        self.sent = queue.Queue()

    def handle(self, request, body):
        asked = json.loads(body)
        if request.headers["Authorization"] != "pg-1234":
            request.reply(401, {})
        elif request.path == "/send":
            self.sent.put((asked["to"], asked["text"]))
            request.reply(200, {"id": 1})
        elif asked["done"] is None:
            request.reply(200, {"id": "1", "from": "7", "text": "Hi"})
        else:
            threading.Event().wait(PATIENCE)


def add_to(source, language, block):
    heading, _, body = block.partition("\n")
    path = source / heading.removeprefix("# ")
    if language == "python":
        path.parent.mkdir(exist_ok=True)
        path.write_text(body)
        return
    new_import, old, new = (line[1:] for line in body.splitlines())
    assert old in path.read_text()
    path.write_text(f"{new_import}\n{path.read_text().replace(old, new)}")


def run_console(enso, block):
    for command, printed in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block):
        done = subprocess.run(
            command, shell=True, env=enso.environ, cwd=enso.user_home, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        assert printed in done.stdout.decode()


@pytest.mark.slow
def test_the_examples_give_commands_a_button_a_provider_and_a_platform_that_work(enso, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "enso", source / "enso")
    examples = [("python", path.read_text()) for path in ROOT.glob("docs/examples/**/*.py")]
    for language, block in [*examples, *BLOCKS]:
        if language in ("python", "diff"):
            add_to(source, language, block)
    enso.command = [enso.script("enso", f'PYTHONPATH={source} exec {sys.executable} -m enso "$@"')]
    enso.script("parrot", """cat > /dev/null; echo '{"say": "Hello"}'""")
    with Pager() as pager:
        enso.environ |= {"PATH": f"{enso.user_home}/bin:/usr/bin:/bin", "PAGER_URL": pager.url}
        for language, block in BLOCKS:
            if language == "console":
                run_console(enso, block)
        assert pager.sent.get_nowait() == ("7", "It works")
        enso.serve()
        ((message,),) = enso.sql("SELECT message_id FROM _enso_buttons")
        enso.cli("chat", f"/press {message} Brew")
        brewed = "SELECT 1 FROM _enso_outbox WHERE 'Brewing green tea.' IN (text, verdict)"
        until(lambda: enso.sql(brewed))
        while pager.sent.get(timeout=PATIENCE) != ("7", "Hello"):
            pass  # A status message may come first.
