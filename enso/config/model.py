"""The shape of config.json."""

from datetime import tzinfo
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo

from attrs import Factory, field, frozen

from enso.config.agents import Agent, normalized
from enso.config.projects import Project
from enso.core.place import Place


@frozen
class SlackSettings:
    bot_token: str = field(repr=False)
    app_token: str = field(repr=False)
    notify: str = ""
    mention_required: bool = False
    thread_mention_required: bool = False
    allowed_users: list[str] | None = None
    api_url: str = "https://slack.com/api"


@frozen
class TelegramSettings:
    bot_token: str = field(repr=False)
    allowed_users: list[str] = Factory(list)
    notify: str = ""
    api_url: str = "https://api.telegram.org"


@frozen
class TransportSettings:
    slack: SlackSettings | None = None
    telegram: TelegramSettings | None = None

    def tokens(self, name: str) -> dict[str, str]:
        settings = getattr(self, name)
        keys = ("bot_token", "app_token")
        return {key: getattr(settings, key) for key in keys if hasattr(settings, key)}

    def enabled(self, name: str) -> SlackSettings | TelegramSettings | None:
        """A platform's settings. While a token is blank, as in a template, the platform is off."""
        settings = getattr(self, name, None)
        return settings if settings and all(self.tokens(name).values()) else None


@frozen
class ProviderSettings:
    path: str = ""
    models: list[str] = Factory(list)
    args: list[str] = Factory(list)
    withhold: list[str] = Factory(list)
    max_effort: dict[str, Literal["low", "medium", "high", "xhigh", "max", "ultra"]] = Factory(dict)


@frozen
class ProviderOverride:
    args: list[str]


@frozen
class WorkspaceSettings:
    agent: Agent | None = None
    providers: dict[str, ProviderOverride] = Factory(dict)
    memory_from: list[str] = Factory(list)


@frozen
class AgentSettings:
    timeout: int = 3600
    max_parallel: int = 8
    live_seconds: int = 0
    max_live: int = 4
    approvals: bool = False
    approval_timeout: int = 300
    fallback: list[Agent] = Factory(list)
    daily_budget_usd: float | None = None
    transcribe: str | None = None


@frozen
class MemorySettings:
    enabled: bool = True


@frozen
class HeartbeatSettings:
    enabled: bool = True
    retention_days: int = 30


@frozen
class RunSettings:
    keep: int = 500
    max_age_days: int = 30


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
class Config:
    version: Literal[1]
    defaults: Agent
    timezone: str | None = None
    transports: TransportSettings = TransportSettings()
    bindings: dict[str, str] = Factory(dict)
    providers: dict[str, ProviderSettings] = Factory(dict)
    workspaces: dict[str, WorkspaceSettings] = Factory(dict)
    projects: dict[str, Project] = Factory(dict)
    agent: AgentSettings = AgentSettings()
    memory: MemorySettings = MemorySettings()
    heartbeat: HeartbeatSettings = HeartbeatSettings()
    runs: RunSettings = RunSettings()
    logging: LogSettings = LogSettings()
    web: WebSettings = WebSettings()

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else _machine_zone()

    @property
    def notify(self) -> Place | None:
        """Where a message goes when nothing says where: Slack's `notify`, else Telegram's."""
        for name in ("slack", "telegram"):
            if (settings := self.transports.enabled(name)) and settings.notify:
                return Place.parse(f"{name}:{settings.notify.removeprefix(name + ':')}")
        return None

    @property
    def provider_names(self) -> list[str]:
        """The providers that are set up: those with settings, if only in one workspace."""
        local = [name for workspace in self.workspaces.values() for name in workspace.providers]
        return list(dict.fromkeys([*self.providers, *local]))

    def workspace(self, name: str) -> WorkspaceSettings:
        return self.workspaces.get(name) or WorkspaceSettings()

    def provider(self, name: str) -> ProviderSettings:
        return self.providers.get(name) or ProviderSettings()

    def agent_for(self, workspace: str) -> Agent:
        return self.workspace(workspace).agent or self.defaults

    def args_for(self, workspace: str, provider: str) -> list[str]:
        return (self.workspace(workspace).providers.get(provider) or self.provider(provider)).args

    def effective(self, agent: Agent) -> Agent:
        return normalized(agent, self.provider(agent.provider).max_effort.get(agent.model))


@cache
def _machine_zone() -> tzinfo:
    from tzlocal import get_localzone

    return get_localzone()
