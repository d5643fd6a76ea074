"""Requests and notices that the real CLIs cannot be made to send on cue."""

import json

import pytest

from enso.providers.model import Decision, NoAnswer
from enso.providers.protocols.base import TurnListener
from enso.providers.protocols.stream_json import read_events
from tests.providers.test_protocols import protocol_for


def written(protocol):
    return json.loads(protocol.outgoing.receive_nowait())


def recording(name):
    protocol, heard = protocol_for(name), []
    protocol.listener = TurnListener(
        heard.append, lambda call, answer, id: heard.append(call), withdraw=heard.append
    )
    return protocol, heard


@pytest.mark.parametrize("overage", [True, False])
def test_a_limit_is_not_spent_while_paid_usage_carries_on(overage):
    limit = {"status": "rejected", "isUsingOverage": overage}
    events = list(read_events({"type": "rate_limit_event", "rate_limit_info": limit}))
    assert bool(events) != overage


def test_a_call_that_needs_a_person_is_for_no_grant_and_its_denial_is_recorded_once():
    protocol, heard = recording("claude")
    use = {"tool_name": "Bash", "tool_use_id": "1"}
    request = use | {"subtype": "can_use_tool", "input": {"command": "ls"}}
    request |= {"requires_user_interaction": True, "decision_reason": "\x1b[1mPolicy\x1b[0m"}
    protocol.hear({"type": "control_request", "request_id": "r", "request": request})
    protocol.hear({"type": "result", "permission_denials": [use]})
    assert (heard[0].kind, heard[0].shown) == ("unruled", "ls\n\nAsked because: Policy")
    assert "Refused" not in str(heard)


@pytest.mark.parametrize(
    ("name", "method", "notice"),
    [
        ("codex", "item/commandExecution/requestApproval", "serverRequest/resolved"),
        ("opencode", "session/request_permission", "$/cancel_request"),
    ],
)
def test_a_request_is_withdrawn_by_its_id(name, method, notice):
    protocol, heard = recording(name)
    protocol.hear({"id": 7, "method": method, "params": {}})
    protocol.hear({"method": notice, "params": {"requestId": 7}})
    assert heard[-1] == 7


def test_a_turn_that_codex_begins_by_itself_is_interrupted():
    protocol = protocol_for("codex")
    protocol.hear({"method": "turn/started", "params": {"threadId": "a", "turn": {"id": "b"}}})
    sent = written(protocol)
    assert (sent["method"], sent["params"]) == ("turn/interrupt", {"threadId": "a", "turnId": "b"})


def form(required=True, **field):
    schema = {"properties": {"x": field}, "required": ["x"] * required}
    return {"mode": "form", "requestedSchema": schema}


def accepted(**content):
    return {"action": "accept", "content": content}


@pytest.mark.parametrize(
    ("request_", "answers", "result"),
    [
        (form(type="string"), [["007"]], accepted(x="007")),
        (form(type="number", maximum=5), [["inf"], ["6"], ["2.5"]], accepted(x=2.5)),
        (form(oneOf=[{"const": "s", "title": "Sea"}]), [["Lake"], ["Sea"]], accepted(x="s")),
        (form(type="array", items={"enum": ["a", "b"]}), [["a", "b"]], accepted(x=["a", "b"])),
        (form(type="string", required=False), [[NoAnswer.SKIPPED]], accepted()),
        (form(type="string"), [[NoAnswer.SKIPPED]], {"action": "decline"}),
        (form(type="string"), [[NoAnswer.NOBODY_THERE]], {"action": "cancel"}),
        ({"mode": "url", "url": "https://a.example"}, [["I have opened it"]], {"action": "accept"}),
        ({"mode": "openai/userVerification"}, [], {"action": "cancel"}),
    ],
)
def test_a_tool_server_gets_only_what_a_person_said(request_, answers, result):
    protocol, left = protocol_for("codex"), list(answers)
    protocol.listener = TurnListener(
        ask=lambda call, answer, id: answer(Decision(True)),  # As a grant would.
        inquire=lambda questions, answer, id: answer([left.pop(0)]),
    )
    params = request_ | {"serverName": "inn", "message": "Your stay"}
    protocol.hear({"id": 1, "method": "mcpServer/elicitation/request", "params": params})
    assert (written(protocol)["result"], left) == (result, [])
