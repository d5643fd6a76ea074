"""Webhooks and usage limits, on a new home's defaults."""

import json
import time

import httpx
import pytest

from enso.runs.continuations import HEADER
from tests.real.person import Person, steps
from tests.support.harness import until
from tests.support.webhooks import free_port

pytestmark = pytest.mark.real
claude_and_codex = pytest.mark.parametrize("real", ["claude", "codex"], indirect=True)


def limit_after_a_tool(real, seconds):
    """Have the model refuse a tool's result as a spent subscription does, until it resets."""
    if real.provider == "claude":  # With an API key it would only retry.
        del real.environ["ANTHROPIC_API_KEY"]
        real.environ["CLAUDE_CODE_OAUTH_TOKEN"] = "dummy"
    answer = real.model.handle
    resets = []

    def handle(request, body):
        has_acted = b'"tool_result"' in body or b'"custom_tool_call_output"' in body
        if has_acted and not resets:
            resets.append(int(time.time()) + seconds)
        if not has_acted or time.time() >= resets[0]:
            return answer(request, body)
        headers = {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": resets[0],
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
            "x-codex-primary-used-percent": 100,
            "x-codex-primary-window-minutes": 300,
            "x-codex-primary-reset-at": resets[0],
        }
        error = {"type": "usage_limit_reached", "message": "Spent", "resets_at": resets[0]}
        content = json.dumps({"error": error}).encode()
        request.send_response(429)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            request.send_header(name, str(value))
        request.end_headers()
        return request.wfile.write(content)

    real.model.handle = handle
    return resets


def assert_went_on_without_acting_again(real):
    assert (real.home.workspace("default") / "acted").read_text() == "once\n"
    last = json.dumps(real.model.requests[-1], ensure_ascii=False)
    assert HEADER in last
    assert "tool_result" in last or "custom_tool_call_output" in last


@claude_and_codex
def test_a_turn_goes_on_when_the_limit_resets(real):
    resets = limit_after_a_tool(real, 6)
    real.start_anew()
    person = Person(real)
    reply = person.ask("RUN: echo once >> acted")
    print(reply)
    assert "I will go on then" in reply
    assert real.sql("SELECT at / 1000 FROM _enso_continuations") == [(resets[0],)]
    assert "Going on with the message" in person.reply()
    assert_went_on_without_acting_again(real)


@pytest.mark.parametrize("real", ["claude"], indirect=True)
def test_a_plain_job_goes_on_when_the_limit_resets(real):
    limit_after_a_tool(real, 4)
    real.start_anew()
    person = Person(real)
    prompt = steps("RUN: echo once >> acted", "RUN: enso message send finished")
    real.cli("job", "create", "note", "--schedule", "@yearly", "--prompt", prompt)
    assert "enso runs cancel 1" in real.cli("job", "run", "note", "--json", code=1).stdout
    assert person.reply() == "finished"
    assert_went_on_without_acting_again(real)


@claude_and_codex
def test_an_events_run_goes_on_when_the_limit_resets(real):
    limit_after_a_tool(real, 4)
    real.start_anew()
    port = free_port()
    person = Person(real)
    prompt = steps("RUN: echo once >> acted", "RUN: enso message send finished") + "\n{{input}}"
    real.cli("config", "set", "webhooks.port", port)
    real.cli("job", "create", "note", "--events", "--prompt", prompt)
    hook = real.json("job", "hook", "note")
    proof = {"Authorization": f"Bearer {hook['secret']}"}
    assert httpx.post(hook["url"], content="milk", headers=proof, trust_env=False).is_success
    notice = person.reply()
    print(notice)
    assert "enso runs cancel 1" in notice
    assert person.reply() == "finished"
    until(lambda: [run["status"] for run in real.json("runs", "list")] == ["ok", "error"])
    assert_went_on_without_acting_again(real)
    assert real.cli("runs", "show", 1, "--input").stdout == "milk\n"

    person.say("RUN: enso job hook note")
    assert "webhook secret of the job note" in person.answer("Allow")
    assert "Secret: [redacted]" in person.reply()
    assert hook["secret"] not in real.home.log.read_text()
