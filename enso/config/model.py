"""The shape of config.json."""

import os
from collections.abc import Iterator
from datetime import tzinfo
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo

from attrs import Factory, asdict, fields, frozen

from enso.config.agents import Agent
from enso.config.projects import Project
from enso.core.place import TERMINAL, Origin, Place

EVERYONE = "*"  # In Slack's `allowed_users`, anyone in a bound chat.


@frozen(kw_only=True)
class PlatformSettings:
    """What every chat platform has under `transports`. Each platform's subclass adds its own."""

    notify: str = ""
    api_url: str = ""
    allowed_users: list[str] | None = None  # Left out, it is the people whose DM is bound.

    @property
    def is_open(self) -> bool:
        """Whether everyone is let in, which no platform allows where the whole world can write."""
        return False

    @property
    def tokens(self) -> dict[str, str]:
        """The secret settings, which are those left out of the `repr`."""
        secrets = [each.name for each in fields(type(self)) if not each.repr]
        return {name: getattr(self, name) for name in secrets}


@frozen
class TransportSettings:
    """The `transports` section. The class that is really used has a field for each platform."""

    def stated(self) -> dict[str, PlatformSettings]:
        present = asdict(self, recurse=False)
        return {name: settings for name, settings in present.items() if settings is not None}

    def enabled(self) -> dict[str, PlatformSettings]:
        """While a token is blank, as in a template, its platform is off."""
        return {name: each for name, each in self.stated().items() if all(each.tokens.values())}


@frozen
class ProviderSettings:
    protocol: Literal["acp"] | None = None  # Given for an agent that Enso has no module for.
    path: str = ""
    models: list[str] = Factory(list)
    args: list[str] = Factory(list)
    secrets: list[str] | None = None  # The variables of secrets/ that the CLI itself is given.
    max_effort: dict[str, Literal["low", "medium", "high", "xhigh", "max", "ultra"]] = Factory(dict)


@frozen
class ProviderOverride:
    args: list[str]


@frozen
class WorkspaceAgent:
    """A workspace states all three parts of an agent or none, and may have its own `sandbox`."""

    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    sandbox: bool | None = None

    @property
    def triple(self) -> Agent | None:
        if self.provider is None and self.model is None and self.effort is None:
            return None
        return Agent(self.provider or "", self.model or "", self.effort or "")


@frozen
class WorkspaceSettings:
    agent: WorkspaceAgent | None = None
    providers: dict[str, ProviderOverride] = Factory(dict)
    memory_from: list[str] = Factory(list)
    # Accounts, written `transport:user`. Even an empty list keeps the workspace one for guests.
    guests: list[str] | None = None


@frozen
class AgentSettings:
    timeout: int = 3600
    max_parallel: int = 8
    live_seconds: int = 600
    max_live: int = 4
    fresh_after: int | None = 4 * 3600  # The rest after which a long chat begins a new session.
    sandbox: bool = True
    guard: bool = True
    approvals: bool = True
    approval_timeout: int = 300
    background: Agent | None = None  # For new jobs and beats, and the bundled jobs.
    fallback: list[Agent] = Factory(list)
    daily_budget_usd: float | None = None
    transcribe: str | None = None


@frozen
class MemorySettings:
    enabled: bool = True
    recall: bool = True
    languages: list[str] | None = None  # Left out, they are English and the owner's own.


@frozen
class HeartbeatSettings:
    enabled: bool = True
    retention_days: int = 30


@frozen
class RunSettings:
    keep: int = 500
    max_age_days: int = 30


@frozen
class RetentionSettings:
    days: int | None = None  # None keeps everything, so that no home loses anything unasked.
    uploads_days: int | None = None  # For the files that people sent.


@frozen
class LogSettings:
    level: str = "INFO"
    max_bytes: int = 10 * 1024 * 1024
    backups: int = 5


@frozen
class WebSettings:
    host: str = "127.0.0.1"
    port: int = 8787


@frozen
class WebhookSettings:
    host: str = "127.0.0.1"
    port: int | None = None


@frozen
class Config:
    version: Literal[1]
    defaults: Agent
    timezone: str | None = None
    quiet_hours: str | None = None
    transports: TransportSettings = TransportSettings()
    bindings: dict[str, str] = Factory(dict)
    providers: dict[str, ProviderSettings] = Factory(dict)
    workspaces: dict[str, WorkspaceSettings] = Factory(dict)
    projects: dict[str, Project] = Factory(dict)
    agent: AgentSettings = AgentSettings()
    memory: MemorySettings = MemorySettings()
    heartbeat: HeartbeatSettings = HeartbeatSettings()
    runs: RunSettings = RunSettings()
    retention: RetentionSettings = RetentionSettings()
    logging: LogSettings = LogSettings()
    web: WebSettings = WebSettings()
    webhooks: WebhookSettings = WebhookSettings()

    @property
    def zone(self) -> tzinfo:
        if self.timezone:
            return ZoneInfo(self.timezone)
        return _machine_zone()

    def zone_for(self, timezone: str | None) -> tzinfo:
        """Return the zone of a job or beat, which is the home's unless it names its own."""
        if timezone:
            return ZoneInfo(timezone)
        return self.zone

    def notify_places(self) -> Iterator[Place]:
        """Each platform's `notify`, which may be written with or without the platform's name."""
        for name, settings in self.transports.enabled().items():
            if settings.notify:
                yield Place.parse(f"{name}:{settings.notify.removeprefix(name + ':')}")

    @property
    def notify(self) -> Place | None:
        """Where a message goes when nothing says where: the first platform's `notify`."""
        return next(self.notify_places(), None)

    @property
    def provider_names(self) -> list[str]:
        """The providers that are set up: those with settings, if only in one workspace."""
        local = [name for workspace in self.workspaces.values() for name in workspace.providers]
        return list(dict.fromkeys([*self.providers, *local]))

    def workspace(self, name: str) -> WorkspaceSettings:
        return self.workspaces.get(name) or WorkspaceSettings()

    def is_for_guests(self, workspace: str) -> bool:
        return self.workspace(workspace).guests is not None

    def asks_about_tools(self, workspace: str) -> bool:
        return self.agent.approvals or self.is_for_guests(workspace)

    @property
    def guest_workspaces(self) -> list[str]:
        return [name for name in self.workspaces if self.is_for_guests(name)]

    @property
    def guests(self) -> list[str]:
        accounts = [each for settings in self.workspaces.values() for each in settings.guests or ()]
        return list(dict.fromkeys(accounts))

    @property
    def owners(self) -> list[str]:
        """The accounts that are allowed by name or by their bound DM, unless they are guests."""
        accounts = []
        for name in self.transports.enabled():
            accounts += [f"{name}:{user}" for user in self.allowed_on(name)]
        return [each for each in accounts if each not in self.guests]

    def allowed_on(self, platform: str) -> list[str]:
        """The ids in its `allowed_users`. If that is absent or open, a bound DM counts too."""
        settings = self.transports.stated()[platform]
        named = [user for user in settings.allowed_users or () if user != EVERYONE]
        if settings.allowed_users is None or settings.is_open:
            prefix = f"{platform}:dm:"
            for key, workspace in self.bindings.items():
                if key.startswith(prefix) and not self.is_for_guests(workspace):
                    named.append(key.removeprefix(prefix))
        return list(dict.fromkeys(named))

    def has_owner_on(self, platform: str) -> bool:
        return any(account.startswith(f"{platform}:") for account in self.owners)

    def hears(self, origin: Origin) -> bool:
        """Whether this person may talk to Enso at all."""
        settings = self.transports.stated().get(origin.transport)
        if settings is None:
            return origin.transport == TERMINAL
        if settings.is_open or self.is_guest(origin):
            return True
        return origin.user_id in self.allowed_on(origin.transport)

    def is_guest(self, origin: Origin) -> bool:
        return origin.account in self.guests

    def private_binding(self, account: str) -> str | None:
        """The key that binds this person's direct chat, if it is bound."""
        transport, _, user = account.partition(":")
        keys = (account, f"{transport}:dm:{user}")
        return next((key for key in keys if key in self.bindings), None)

    def provider(self, name: str) -> ProviderSettings:
        return self.providers.get(name) or ProviderSettings()

    def program(self, provider: str) -> str:
        """What starts a provider's CLI: its `path`, or else its name, to be found on the PATH."""
        return os.path.expanduser(self.provider(provider).path or provider)

    def agent_for(self, workspace: str) -> Agent:
        return (self.workspace(workspace).agent or WorkspaceAgent()).triple or self.defaults

    def has_sandbox(self, workspace: str) -> bool:
        own = (self.workspace(workspace).agent or WorkspaceAgent()).sandbox
        return self.agent.sandbox if own is None else own

    def args_for(self, workspace: str, provider: str) -> list[str]:
        return (self.workspace(workspace).providers.get(provider) or self.provider(provider)).args

    def agents(self) -> dict[str, Agent]:
        """Each agent that the file states, by its path."""
        stated = {"defaults": self.defaults}
        if self.agent.background:
            stated["agent.background"] = self.agent.background
        for index, agent in enumerate(self.agent.fallback):
            stated[f"agent.fallback[{index}]"] = agent
        for name, workspace in self.workspaces.items():
            if workspace.agent and workspace.agent.triple:
                stated[f"workspaces.{name}.agent"] = workspace.agent.triple
        return stated


@cache
def _machine_zone() -> tzinfo:
    from tzlocal import get_localzone

    return get_localzone()
