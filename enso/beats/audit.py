"""What the doctor says about beats."""

from collections.abc import Iterator

import apsw

from enso.beats import store
from enso.beats.definition import saved_agent_problems
from enso.beats.model import Beat
from enso.config.model import Config
from enso.core.findings import Finding
from enso.home.paths import Home


def audit(db: apsw.Connection, home: Home, config: Config) -> list[Finding]:
    beats = store.list_beats(db, closed=False)
    found = [finding for beat in beats for finding in _findings(beat, home, config)]
    found += (each for beat in store.list_beats(db) for each in _uncertain(db, beat))
    if beats and not config.heartbeat.enabled:
        problem = "heartbeat.enabled is false, so the open beats are not checked"
        found.append(Finding("warning", "beats", problem, "enso config set heartbeat.enabled true"))
    return found


def _findings(beat: Beat, home: Home, config: Config) -> Iterator[Finding]:
    faults = [*saved_agent_problems(beat.agent, config)]
    if not beat.reminder and not (home.workspaces / beat.workspace).is_dir():
        faults.append(f"there is no workspace named {beat.workspace}")
    if (
        beat.gate
        and beat.state == "active"
        and not (home.heartbeat / beat.ref / beat.gate).exists()
    ):
        faults.append(f"its {beat.gate} is missing")
    for fault in faults:
        fix = f"Change it: enso heartbeat update {beat.ref} --file FILE"
        yield Finding("error", "beats", f"{beat.ref}: {fault}", fix)
    if beat.problem:
        fix = f"See: enso heartbeat history {beat.ref}"
        yield Finding("warning", "beats", f"{beat.ref} ({beat.state}): {beat.problem}", fix)


def _uncertain(db: apsw.Connection, beat: Beat) -> Iterator[Finding]:
    for action in store.actions(db, beat.id):
        if action.status == "uncertain":
            problem = f"{beat.ref}: whether the action {action.key} happened is uncertain"
            fix = f"Record it: enso heartbeat action-result {beat.ref} {action.key} --status STATUS"
            yield Finding("warning", "beats", problem, fix)
