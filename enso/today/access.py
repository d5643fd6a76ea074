"""All that the agents of a workspace can reach, and what agents have been refused.

Secrets and accounts are only named.
"""

import json
import os
import shlex
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import apsw
from attrs import Factory, evolve, frozen

from enso.agenda.model import accounts as calendars
from enso.authority.model import Grant, Refusal
from enso.authority.rules import Rule, Surroundings, openings
from enso.beats.model import Beat
from enso.config.model import Config
from enso.core.folders import resolved
from enso.core.place import main_of
from enso.home.paths import Home
from enso.jobs.model import Job
from enso.mail.model import accounts as inboxes
from enso.providers.base import Provider
from enso.providers.catalog import provider_for
from enso.providers.confining import project_settings
from enso.sandbox.policy import Policy
from enso.sandbox.reach import Reach, policy_for
from enso.servers import store as servers
from enso.servers.model import Server
from enso.store import fetch
from enso.today.model import Step


@frozen
class Right:
    """A rule, and the way to take it back."""

    rule: Rule
    step: Step


@frozen
class Holder:
    """A workspace, repository, job or beat, with what it may do beyond the workspace's sandbox."""

    scope: str
    title: str
    rights: list[Right]
    scripts: list[str] = Factory(list)  # These run outside the sandbox, as the owner.


@frozen
class Access:
    workspace: str
    is_for_guests: bool
    providers: list[Provider]  # The workspace's own comes first.
    policy: Policy
    secrets: Sequence[str]
    holders: list[Holder]
    servers: list[Server]
    inboxes: list[str]
    calendars: list[str]


@frozen
class Refused:
    """A turn or run with its refusals. `name` is a conversation, a job or a beat's reference."""

    kind: str
    id: int
    name: str
    workspace: str
    at: datetime
    refused: list[Refusal]


@frozen
class Survey:
    """Works out each workspace's access from the same rules that its runs are given."""

    db: apsw.Connection
    home: Home
    config: Config
    jobs: list[Job]
    beats: list[Beat]
    grants: list[Grant]

    def access(self, workspace: str) -> Access:
        """This looks at many files, and blocks."""
        config = self.config
        is_for_guests = config.is_for_guests(workspace)
        folders = [self.home.workspaces / workspace]
        rules = [right.rule for right in self._granted(f"workspace:{workspace}")]
        opened = openings(rules, Surroundings(folders, {}, self.home.root))
        reach = Reach(workspace, folders, opened, project_settings(config))
        names = dict.fromkeys([config.agent_for(workspace).provider, *config.provider_names])
        return Access(
            workspace,
            is_for_guests,
            [provider_for(config, name) for name in names],
            policy_for(self.home, config, reach, os.environ),
            opened.secrets,
            self.holders(workspace),
            servers.serving(self.home, config, workspace),
            [] if is_for_guests else inboxes(self.home).names(),
            [] if is_for_guests else calendars(self.home).names(),
        )

    def holders(self, workspace: str) -> list[Holder]:
        """A repository counts even without rights, since working in it opens its files."""
        scope = f"workspace:{workspace}"
        own = Holder(scope, "Every chat, job, beat and stage here", self._granted(scope))
        found = [own, *self._job_holders(workspace), *self._beat_holders(workspace)]
        found = [holder for holder in found if holder.rights or holder.scripts]
        for path in self._repositories(workspace):
            scope = f"repository:{path}"
            found.append(Holder(scope, f"Work in the repository {path}", self._granted(scope)))
        return found

    def other_holders(self, workspaces: list[str]) -> list[Holder]:
        """The scopes with grants that none of these workspaces uses at present."""
        shown = {holder.scope for name in workspaces for holder in self.holders(name)}
        scopes = dict.fromkeys(grant.scope for grant in self.grants if grant.scope not in shown)
        return [Holder(x, x.replace(":", " ", 1), self._granted(x)) for x in scopes]

    def _granted(self, scope: str) -> list[Right]:
        return [
            Right(
                Rule.parse(grant.rule, exact=grant.exact),
                Step.of("Take it back", "grant", "revoke", grant.id),
            )
            for grant in self.grants
            if grant.scope == scope
        ]

    def _job_holders(self, workspace: str) -> Iterator[Holder]:
        for job in self.jobs:
            header = job.header
            if header.workspace != workspace:
                continue
            scope = f"job:{job.name}"
            rights = self._granted(scope)
            for rule, others in _each_with_the_others(header.allow):
                flags = [f"--allow={other}" for other in others] or ["--unset", "allow"]
                step = Step.of(_purpose(others), "job", "update", job.name, *flags)
                rights.append(Right(rule, step))
            names = filter(None, (header.prerun, header.postrun))
            yield Holder(scope, f"Job {job.name}", rights, [str(job.directory / x) for x in names])

    def _beat_holders(self, workspace: str) -> Iterator[Holder]:
        for beat in self.beats:
            if beat.workspace != workspace:
                continue
            scope = f"beat:{beat.ref}"
            rights = self._granted(scope)
            for rule, others in _each_with_the_others(beat.allow):
                change = shlex.quote(json.dumps({"allow": others}))
                command = f"printf %s {change} | enso heartbeat update {beat.ref} --file -"
                rights.append(Right(rule, Step(_purpose(others), command)))
            scripts = [str(self.home.heartbeat / beat.ref / beat.gate)] if beat.gate else []
            if beat.watch:
                scripts = [beat.watch]
            yield Holder(scope, f"Beat {beat.ref}, {beat.title}", rights, scripts)

    def _repositories(self, workspace: str) -> list[Path]:
        """Those of its projects, and those that its conversations have chosen."""
        sql = """
            SELECT path FROM _enso_repositories AS chosen WHERE is_chosen AND ? = (
                SELECT workspace FROM _enso_turns WHERE conversation = chosen.conversation
                ORDER BY id DESC LIMIT 1)
        """
        paths = {Path(path) for (path,) in self.db.execute(sql, (workspace,))}
        for project in self.config.projects.values():
            if project.workspace == workspace and project.repo_path:
                paths.add(resolved(project.repo_path))
        return sorted(paths)


def _each_with_the_others(allow: list[str]) -> Iterator[tuple[Rule, list[str]]]:
    for text in dict.fromkeys(allow):
        yield Rule.parse(text), [other for other in allow if other != text]


def _purpose(others: list[str]) -> str:
    return "Keep only the others" if others else "Take it back"


def refusals(db: apsw.Connection, start: int, limit: int) -> list[Refused]:
    """The turns and runs that were refused something, newest first."""
    sql = """
        SELECT 'chat' AS kind, id, conversation AS name, workspace,
               coalesce(started_at, received_at) AS at, refused
        FROM _enso_turns WHERE refused <> '[]'
        UNION ALL
        SELECT iif(beat_id IS NULL, 'job', 'beat'), run.id, coalesce(ref, job), run.workspace,
               started_at, refused
        FROM _enso_runs AS run LEFT JOIN _enso_beats AS beat ON beat.id = beat_id
        WHERE refused <> '[]'
        ORDER BY at DESC, 2 DESC LIMIT ? OFFSET ?
    """
    found = fetch(db, Refused, sql, (limit, start))
    return [evolve(each, name=main_of(each.name)) for each in found]
