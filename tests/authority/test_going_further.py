"""The rules that reach beyond the sandbox, and what Always may save of them."""

import pytest

from enso.authority.coverage import missing_rules
from enso.authority.rules import Rule, Surroundings
from enso.providers.calls import web_call
from enso.providers.model import ToolCall
from tests.tasks.shop import Shop

PUSH = Rule("outside", "git push origin", exact=True)


@pytest.fixture
def shop(enso):
    made = Shop(enso)
    for remote in ("origin", "fork"):
        made.git("remote", "add", remote, f"/nowhere/{remote}")
    return made


def missing(call, shop, *rules):
    found = missing_rules(call, rules, Surroundings([shop.repo], {}, shop.enso.home.root))
    return found and [str(rule) for rule in found]


def outside(command):
    return ToolCall("Bash", command, "outside", command)


@pytest.mark.parametrize(
    ("command", "lacking"),
    [
        ("git push origin", []),
        ("git push -u origin fix/tea 2>&1 | tail -5", []),
        ("git push fork main", ["outside:git push fork"]),
        ("git push origin +main", None),
        ("git push origin :main", None),
        ("git push origin --force", None),
        ("git push origin --receive-pack=./mine main", None),
        ("git push ./mine main", None),
        ("git -c core.hooksPath=. push origin", None),
        ("GIT_SSH=./mine git push origin", None),
        ("cd inner && git push origin", None),
        ("git push origin; make", None),
        ("git push origin > ~/.bashrc", None),
        ("make test", None),
        ("sh count.sh", None),
    ],
)
def test_always_on_a_push_holds_for_its_remote_and_plain_form(shop, command, lacking):
    assert missing(outside(command), shop, PUSH) == lacking


def test_a_push_is_asked_each_time_once_its_hooks_are_among_the_files(shop):
    shop.git("config", "core.hooksPath", ".husky")
    assert missing(outside("git push origin"), shop, PUSH) is None


def test_a_rule_of_an_earlier_release_never_lets_a_command_out(shop):
    earlier = map(Rule.parse, ("shell:make test", "tool:Bash", "tool:SandboxNetworkAccess"))
    rules = list(earlier)
    assert missing(outside("make test"), shop, *rules) is None
    host = ToolCall("SandboxNetworkAccess", "", "host", host="a.example")
    assert missing(host, shop, *rules) == ["host:a.example"]
    assert missing(outside("make test"), shop, Rule.parse("outside:make test")) == []


@pytest.mark.parametrize("rule", ["web", "host:*"])
@pytest.mark.parametrize(
    ("url", "is_covered"),
    [
        ("https://8.8.8.8/", True),
        ("http://127.0.0.1:8787/", False),
        ("http://2130706433/", False),
        ("http://[::1]/", False),
        ("http://192.168.1.1/", False),
        ("http://8.8.8.8@127.0.0.1/", False),
        ("file:///etc/passwd", False),
    ],
)
def test_the_whole_web_leaves_out_this_machine_and_its_network(shop, rule, url, is_covered):
    call = web_call(ToolCall("WebFetch", url), {"url": url})
    assert (missing(call, shop, Rule.parse(rule)) == []) == is_covered
