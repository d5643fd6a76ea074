import random
import string
import sys
import uuid

import pytest

from enso.runs.fingerprint import fingerprint
from enso.runs.scripts import ScriptResult


def test_ids_counters_and_times_make_no_new_failure():
    dice = random.Random(1)
    shapes = [
        'API Error: 429 {{"type":"error","request_id":"req_{letters}"}}',
        "unexpected status 429 Too Many Requests, request id: {uuid}, cf-ray: {hex}-FRA",
        "HTTP 429 (trace-id={letters}) after {number} ms",
        "The prerun exited with status 2: no VPN at {number} since {day} {hour}:15 {half}",
        "It failed ({number} files left).",
    ]
    for shape in shapes:
        errors = [
            shape.format(
                letters="".join(dice.choices(string.ascii_letters + string.digits, k=8)),
                uuid=uuid.UUID(int=dice.getrandbits(128)),
                hex=dice.randbytes(8).hex(),
                number=dice.randint(1, 700),
                day=dice.choice(["Monday", "Tue", "Jan 3rd"]),
                hour=dice.randint(1, 12),
                half=dice.choice(["am", "PM"]),
            )
            for _ in range(100)
        ]
        assert len(set(map(fingerprint, errors))) == 1, shape


@pytest.mark.parametrize(
    "shape",
    [
        "HTTP {}",
        "The prerun exited with status 2: HTTP/1.1 {}",
        "Claude Code failed: API Error: {} {{}}.",
        "curl: (22) The requested URL returned error: {}",
        'It said {{"code":{}}}',
        "The feed failed ({}).",
        "The prerun exited with status 2: {} Server Error for url",
        "The postrun exited with status {}.",
    ],
)
def test_another_status_is_another_failure(shape):
    assert fingerprint(shape.format(503)) != fingerprint(shape.format(401))


async def test_each_failure_is_told_once_across_a_restart_and_so_is_the_recovery(enso, jobs):
    schedule = jobs.daily()
    for prompts in (
        ["FAIL: HTTP 429, request id a1b", "FAIL: HTTP 503"],
        ["FAIL: HTTP 429, request id xyz", "FAIL: HTTP 502", "SAY: fine", "SAY: fine"],
    ):
        async with enso.running():
            for prompt in prompts:
                jobs.write(schedule=schedule, prompt=prompt)
                await jobs.fire()
    expected = ["HTTP 429", "HTTP 503", "HTTP 502", "has recovered: run 5 has succeeded"]
    assert all(words in text for words, text in zip(expected, jobs.said(), strict=True))


async def test_a_new_job_does_not_inherit_what_was_told_of_an_earlier_one(enso, jobs):
    async with enso.running():
        for _ in range(2):
            jobs.write(schedule=jobs.daily(), prompt="ASK: mkdir asked\nFAIL: HTTP 503")
            await jobs.fire()
            await enso.call("jobs.delete", name="demo")
    assert sum("could not do all that it tried" in text for text in jobs.said()) == 2
    assert sum("HTTP 503" in text for text in jobs.said()) == 2


async def test_a_prerun_that_crashes_is_told_once_without_its_words(enso, jobs):
    crash = f"\"{sys.executable}\" -ISc \"raise ValueError('hunter' + '2')\""
    async with enso.running():
        for prerun in (crash, crash, "exit 1"):
            jobs.write(schedule=jobs.daily(), prerun=prerun)
            assert await jobs.fire() == "no_work"
            enso.sql("UPDATE _enso_notices SET told_at = 0")
    crashes, recovered = jobs.said()
    assert ("check that crashes" in crashes, "hunter2" in crashes) == (True, False)
    assert "its check works again" in recovered


@pytest.mark.parametrize(
    ("stderr", "error"),
    [
        ('  File "a.py", line 1\n    x =\n       ^\nSyntaxError: bad\n', "SyntaxError: bad"),
        ("Error: no\n    at main (/a.js:1:7)\n\nNode.js v20.19.0\n", "Error: no"),
        ("a.rb:1:in '<main>': no (RuntimeError)\n", "a.rb:1:in '<main>': no (RuntimeError)"),
        ("Nothing new\n  at 12:30\n", None),
        ("grep: no match\n", None),
    ],
)
def test_a_crash_is_known_by_its_traceback(stderr, error):
    assert ScriptResult(1, stderr=stderr).crash == error
