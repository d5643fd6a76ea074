"""Every example of every bundled skill runs as the agent, with no tap unless its skill says so.

A skill says so in the paragraph before the block, with "asks the owner" or "asks the user".
"""

import re
from contextlib import ExitStack

import pytest

from enso.core.documents import structure
from enso.core.place import Place
from enso.home.bundles import BUNDLED
from enso.jobs import events
from enso.mail.model import Account, accounts
from tests.manual.reader import paste, put_enso_on_the_path
from tests.memory.support import Memory
from tests.skills.test_skills import GitHub
from tests.support import calendars
from tests.support.harness import ROOT, eventually
from tests.support.loopback import Loopback
from tests.support.mail_server import Dovecot, letter
from tests.support.slack_api import BOT, GENERAL, SlackApi
from tests.tasks.shop import Shop

SKILLS = sorted(path.name.removeprefix("enso-") for path in (BUNDLED / "skills").iterdir())
NEED_REAL_PROGRAMS = ("browser", "mail")
BEATS_RUN = "When you are the beat's run"
STAGES_RUN = "In a stage run"
ORDER = "RUN: bash example.sh > output 2>&1; echo $? > status"


def blocks_of(skill):
    """Each shell block's heading, the paragraph before it and its commands."""
    text = (BUNDLED / f"skills/enso-{skill}/SKILL.md").read_text()
    heading = ""
    for before, block in re.findall(r"(?ms)(.*?)^```sh\n(.*?)^```\n", text):
        heading = [heading, *re.findall(r"(?m)^#+ (.*)", before)][-1]
        paragraph = " ".join(before.strip().split("\n\n")[-1].split())
        commands = re.finditer(r"(?m)^.*<<'(\w+)'\n(?:.*\n)*?\1$|^.+$", block)
        yield heading, paragraph, [each[0] for each in commands]


class Page(Loopback):
    def handle(self, request, body):
        return request.reply(200, b"<title>Approved</title>", "text/html")


class Scene:
    """A home with what a skill's examples refer to. A method named after it sets that up."""

    def __init__(self, enso, owner, servers, monkeypatch):
        self.enso = enso
        self.owner = owner
        self.serve = servers.enter_context
        self.setenv = monkeypatch.setenv
        self.folder = enso.home.workspaces / "default"
        self.stand_ins = {}  # What a placeholder, such as an id, is in this home.
        self.before = {}  # What must happen just before a command that has these words.

    def write(self, path, text="Words\n"):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    async def prepared(self, command):
        """The command as it is in this home, once what it needs has happened."""
        for words in [words for words in self.before if words in command]:
            await self.before.pop(words)()
        for placeholder, value in self.stand_ins.items():
            command = command.replace(placeholder, value)
        return command

    async def run(self, heading, command):
        """Run a command as the agent that the heading is for. Returns whether Enso asked."""
        command = await self.prepared(command)
        status = self.folder / "status"
        status.unlink(missing_ok=True)
        asked = answered = len(self.owner.questions())
        start = {BEATS_RUN: self.in_a_beat, STAGES_RUN: self.in_a_stage}.get(heading, self.in_chat)
        await start(command)

        def has_ended():
            return status.exists() and status.read_text() and not self.enso.env.admission.accepted

        while not has_ended():
            await eventually(lambda n=answered: has_ended() or self.owner.questions()[n:])
            if self.owner.questions()[answered:]:
                await self.owner.answer("Allow")
                answered += 1
        assert status.read_text() == "0\n", f"{command}\n{(self.folder / 'output').read_text()}"
        return answered > asked

    async def in_chat(self, command):
        self.write("example.sh", command)
        self.owner.say(ORDER)

    async def in_a_beat(self, command):
        self.write("example.sh", command)
        ref = re.search(r"HB-\d+", command)[0]
        await self.enso.call("beats.update", ref=ref, changes={"text": ORDER, "followup_at": "now"})

    async def in_a_stage(self, command):
        ref = (await self.enso.call("tasks.add", project="EN", title="Another"))["ref"]
        self.write("example.sh", command.replace("EN-001", ref))
        await self.enso.call("jobs.update", name="en-work", prompt=ORDER, enabled=True)
        await self.enso.call("tasks.move", ref=ref, verb="advance", message="Planned.")

    async def browser(self):
        playwright = ROOT / ".cache/clis/node_modules/@playwright/mcp/cli.js"
        self.setenv("ENSO_PLAYWRIGHT_MCP", str(playwright))
        self.stand_ins["https://example.com"] = self.serve(Page()).url

        async def end_the_agents_chrome():
            await self.enso.call("browser.close", profile="personal")

        self.before["browser open"] = end_the_agents_chrome

    async def calendar(self):
        server = self.serve(calendars.Radicale(self.enso.user_home / "radicale"))
        times = ("DTSTART:20300311T100000Z", "DTEND:20300311T110000Z")
        calendars.Phone(server.url).put("tea", calendars.vevent("Tea", *times))
        account = {"url": server.url, "user": calendars.USER, "password": calendars.PASSWORD}
        await self.enso.call("agenda.add", name="home", **account)
        found = await self.enso.call("agenda.events", first="2030-03-11", last="2030-03-11")
        self.stand_ins["home:3f9a1c07be"] = found["rows"][0]["id"]

    async def heartbeat(self):
        self.stand_ins["https://shop.example"] = self.serve(Page()).url

    async def jobs(self):
        async def let_two_events_fail():
            await self.enso.call("jobs.update", name="capture", prompt="FAIL: No room")
            for body in ("Milk", "Bread"):
                event = events.Delivery("capture", body=body, kind="", keys=[])
                await self.enso.env.db.write(events.add, event, Place("telegram", "42"))
            failed = "SELECT 1 FROM _enso_runs WHERE job = 'capture' AND status = 'error'"
            await eventually(lambda: len(self.enso.sql(failed)) == 2)
            await self.enso.call("jobs.update", name="capture", enabled=False)

        self.before["job events"] = let_two_events_fail
        self.stand_ins["capture 7"] = "capture 1"

    async def knowledge(self):
        for name in ("People/Ada", "House/Roof"):
            await self.enso.call("knowledge.create", path=name, text="# Words")
        for path in ("drafts/boiler.md", "uploads/photo.png"):
            self.write(path)
        self.write(self.enso.user_home / "Documents/Vault/Garden.md")

        async def read_the_hash():
            shown = await self.enso.call("knowledge.show", ref="House/Boiler")
            self.stand_ins["HASH"] = shown["hash"]

        self.before["HASH"] = read_the_hash

    async def mail(self):
        inbox = self.serve(Dovecot()).new_account()
        account = structure(inbox.settings | {"user": inbox.address}, Account, "The account")
        accounts(self.enso.home).save(inbox.address, account)
        attachment = {
            "Content_Type": "text/csv",
            "Content_Disposition": "attachment; filename=a.csv",
        }
        inbox.deliver(letter("Bill", **attachment), letter("Bill", **attachment))
        with inbox.app() as client:
            client.create_folder("Receipts")
        await self.enso.call("mail.search")
        self.stand_ins |= {"m12": "m1", "m14": "m2"}

    async def memory(self):
        memory = Memory(self.enso)
        said = await memory.add(
            "The boiler is serviced on 10 March", "I take heparin", summarize=True
        )
        await memory.episode(said[:1])
        self.stand_ins |= {"42": str(said[0]), "E12": "E1"}

    async def slack(self):
        slack = self.serve(SlackApi())
        slack.users["U03"] = "Alex"
        slack.channels["C03"] = "launch"
        self.enso.configure(**slack.config())
        self.write("drafts/report.pdf")
        ts = slack.say("Deploying", GENERAL, BOT)
        self.stand_ins |= {"C0123456789": GENERAL, "1788497764.626909": ts}

    async def tasks(self):
        shop = Shop(self.enso)
        await shop.project(["plan", "work"])
        for stage in ("plan", "work"):
            await self.enso.call("jobs.update", name=f"en-{stage}", enabled=False)
        shop.git("clone", "--quiet", ".", self.enso.user_home / "code/app")

    async def workspaces(self):
        self.setenv("ENSO_SKILLS_URL", self.serve(GitHub()).url)
        self.enso.configure(**self.serve(SlackApi()).config())
        self.stand_ins["NAME"] = "water"


def marked(skill):
    mark = pytest.mark.real if skill in NEED_REAL_PROGRAMS else pytest.mark.slow
    return pytest.param(skill, marks=mark)


@pytest.mark.parametrize("skill", [marked(skill) for skill in SKILLS])
async def test_every_example_runs_as_its_skill_says(enso, owner, monkeypatch, skill):
    put_enso_on_the_path(enso)
    monkeypatch.setenv("PATH", enso.environ["PATH"])
    with ExitStack() as servers:
        scene = Scene(enso, owner, servers, monkeypatch)
        async with enso.running():
            if hasattr(scene, skill):
                await getattr(scene, skill)()
            blocks = list(blocks_of(skill))
            assert blocks
            for heading, paragraph, commands in blocks:
                if "Ask them to run this" in paragraph:
                    for command in commands:
                        await paste(enso, await scene.prepared(command))
                    continue
                if heading == BEATS_RUN:
                    commands = [" &&\n".join(commands)]
                asked = [each for each in commands if await scene.run(heading, each)]
                says_so = re.search(r"asks? the (owner|user)", paragraph)
                assert bool(asked) == bool(says_so), asked or commands
