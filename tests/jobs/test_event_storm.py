"""The guarantee for outside events, while the service is killed again and again.

The seed fixes after which posts the kills come; what each one meets is up to the scheduler.
"""

import os
import random
import re
import threading
import time
from collections import Counter
from contextlib import suppress

import httpx
import pytest

from tests.support.harness import PATIENCE, until
from tests.support.webhooks import free_port

SEED = int(os.environ.get("ENSO_SOAK_SEED", 1))  # Now, as the `enso` fixture clears the variable.
RUNS = """
    SELECT body, run.id, status, error FROM _enso_job_events JOIN _enso_runs AS run
    ON run.id = run_id ORDER BY run.id
"""
CLOSED = "SELECT count(*) FROM _enso_runs WHERE ended_at IS NOT NULL"


def run_storm(enso, jobs, seed, count, kills):
    dice = random.Random(seed)
    enso.configure(webhooks={"port": free_port()}, runs={"keep": count * 2})
    prerun = "echo $(cat) >> seen"
    directory = jobs.write(schedule=None, events="true", prompt="{{input}}", prerun=prerun)
    hook = enso.json("job", "hook", "demo")
    service = enso.serve()
    names = [f"e{number:05}" for number in range(count)]
    kill_at = set(dice.sample(names[1:-1], kills))
    answers = Counter()

    def post(name):
        """As a sender that must not lose its event does: again, with its key, until a 2xx."""
        headers = {"Authorization": f"Bearer {hook['secret']}", "Idempotency-Key": name}
        with suppress(httpx.TransportError):
            answer = client.post(hook["url"], content=name, headers=headers)
            answers[answer.status_code] += 1
            return answer.is_success

    def kill_and_restart(delay):
        nonlocal service
        time.sleep(delay)
        service.kill()
        service.wait()
        service = enso.serve()

    killer = None
    with httpx.Client(trust_env=False, timeout=PATIENCE) as client:
        for number, name in enumerate(names):
            if name in kill_at:
                if killer:
                    killer.join()
                # Some kills meet the post itself, and the others whatever is running.
                delay = dice.random() * dice.choice([0.01, 0.3])
                killer = threading.Thread(target=kill_and_restart, args=[delay])
                killer.start()
            until(lambda name=name: post(name))
            if dice.random() < 0.1:
                until(lambda earlier=dice.choice(names[: number + 1]): post(earlier))  # noqa: B008
            # A short queue, so that the kills are spread over all the runs.
            until(lambda number=number: enso.sql(CLOSED)[0][0] > number - 8)
    killer.join()
    until(lambda: enso.sql(CLOSED)[0][0] >= count)
    service.terminate()
    assert service.wait(PATIENCE) == 0

    runs = enso.sql(RUNS)
    assert [name for name, *_ in runs] == names
    assert len(jobs.statuses()) == count
    interrupted = {name: id for name, id, _, error in runs if "interrupted" in error}
    assert {status for name, _, status, _ in runs if name not in interrupted} == {"ok"}
    assert len(interrupted) <= kills
    # What the job itself saw, apart from Enso's own records.
    by_agent = [name for call in enso.calls() for name in re.findall(r"e\d{5}\b", call["prompt"])]
    for seen in (by_agent, (directory / "seen").read_text().split()):
        assert seen == sorted(set(seen))
        assert set(seen) | set(interrupted) == set(names)
    reported = [re.search(r"runs show (\d+)", text)[1] for text in jobs.said()]
    assert list(map(int, reported)) == list(interrupted.values())
    assert [event["opening"] for event in enso.json("job", "events")] == list(interrupted)
    log = enso.home.log.read_text()
    assert "crashed" not in log
    assert hook["secret"] not in log
    print(f"\n{count} events, {kills} kills, {len(interrupted)} interrupted, answers {answers}")


@pytest.mark.slow
def test_no_event_is_lost_in_a_small_storm(enso, jobs):
    run_storm(enso, jobs, seed=3, count=30, kills=3)


@pytest.mark.soak
def test_no_event_is_lost_in_a_long_storm(enso, jobs):
    run_storm(enso, jobs, SEED, count=500, kills=30)
