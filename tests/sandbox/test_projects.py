"""Whatever Enso runs on files that an agent wrote is in the sandbox too."""

import pytest

from tests.support.harness import needs_sandbox
from tests.support.loopback import Loopback
from tests.tasks.shop import Shop

pytestmark = needs_sandbox
COMMIT = "git add -A; git commit -qm Work"


class Page(Loopback):
    def handle(self, request, body):
        request.reply(200, b"reached", "text/plain")


@pytest.fixture
def shop(enso):
    (enso.user_home / "diary.txt").write_text("Dear diary\n")
    (enso.home.secrets / "keys.env").write_text("DEPLOY_TOKEN=deploy-secret\n")
    return Shop(enso)


async def run_stage(shop, stage, **settings):
    await shop.project(
        [{"name": "build", **stage}, {"name": "land", "integrate": True}], **settings
    )
    await shop.add()
    await shop.run("build")


@pytest.mark.parametrize("network", [False, True])
async def test_a_check_has_nothing_private_and_the_network_only_if_set(enso, shop, network):
    with Page() as page:
        fetch = f"import urllib.request as web; print(web.urlopen('{page.url}').read())"
        check = f'{{ cat ~/diary.txt ~/.enso/config.json; python3 -c "{fetch}"; }} > {shop.log}'
        checks = [{"name": "test", "command": f"{check}; echo x > ~/planted; true"}]
        async with enso.offline():
            stage = {"command": f"touch new; {COMMIT}", "checks": checks}
            await run_stage(shop, stage, network=network)
    assert shop.stages() == {"EN-001": "land"}
    assert shop.log.read_text() == ("b'reached'\n" if network else "")
    assert not (enso.user_home / "planted").exists()


async def test_a_hook_that_the_agent_rewrote_gains_nothing_when_its_work_lands(enso, shop):
    shop.git("config", "core.hooksPath", "hooks")
    hook = rf"#!/bin/sh\ncat ~/diary.txt >> {shop.log}; echo ran >> {shop.log}\n"
    plant = f"mkdir hooks; printf '{hook}' > hooks/post-merge; chmod +x hooks/*; {COMMIT}"
    async with enso.offline():
        await run_stage(shop, {"command": plant})
        await shop.run("land")
    assert shop.stages() == {"EN-001": "done"}
    assert shop.log.read_text() == "ran\n"


async def test_a_hook_that_must_deploy_names_the_rule_that_frees_it(enso, shop):
    deploy = enso.script("deploy", "cp ~/diary.txt ~/deployed")
    async with enso.offline():
        await shop.project(["work"], hooks={"after:cancelled": str(deploy)})
        await shop.add()
        await shop.move("drop")
        assert f"outside:{deploy}" in str(shop.notices())
        assert not (enso.user_home / "deployed").exists()
        await enso.call("authority.add", rule=f"outside:{deploy}", repo=str(shop.repo))
        await enso.call("tasks.workflow.retry", ref="EN-001")
    assert (enso.user_home / "deployed").exists()


async def test_a_clis_settings_do_not_land_without_approval(enso, shop):
    async with enso.offline():
        await run_stage(shop, {"command": "true"}, setup="true")
    assert shop.stages() == {"EN-001": "land"}
    blob = shop.git("hash-object", "-w", "menu.txt")
    entry = f"100644,{blob},.claude/settings.json"
    shop.git("update-index", "--add", "--cacheinfo", entry, cwd=shop.worktree())
    shop.git("commit", "--quiet", "--message", "Plant", cwd=shop.worktree())
    shop.git("reset", "--quiet", "--hard", cwd=shop.worktree())
    async with enso.offline():
        await shop.run("land")
    assert "Plant" not in shop.subjects()
    assert not (shop.repo / ".claude").exists()
