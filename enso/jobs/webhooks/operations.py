"""Giving out a job's webhook address and secret."""

from urllib.parse import quote

from attrs import field, frozen

from enso.config.model import WebhookSettings
from enso.core.errors import EnsoError
from enso.core.redact import keep_secret
from enso.jobs import events
from enso.jobs.operations import runnable
from enso.operations import Change, Env, operation

PATH = "/hooks/"
_EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@frozen
class ShowHook:
    name: str
    rotate: bool = False


@frozen
class Webhook:
    url: str
    secret: str = field(repr=False)


async def _hook_changes(request: ShowHook, env: Env) -> list[Change]:
    name = _job_with_hook(request, env)
    if request.rotate:
        action = f"Replace the webhook secret of the job {name}, and show the agent the new one."
    else:
        action = f"Show the agent the webhook secret of the job {name}."
    return [Change(f"{action} Whoever has it can start that job, with input of their own.")]


@operation("webhooks.show", effect=_hook_changes)
async def show(request: ShowHook, env: Env) -> Webhook:
    name = _job_with_hook(request, env)
    secret = await env.db.write(events.issue_secret, name, rotate=request.rotate)
    keep_secret(secret)
    return Webhook(f"http://{_address(env.config.webhooks)}{PATH}{quote(name, safe='')}", secret)


def _job_with_hook(request: ShowHook, env: Env) -> str:
    job = runnable(env, request.name)
    if not job.header.events:
        raise EnsoError(
            f"The job {job.name} takes no events.",
            hint=f"Let it: enso job update {job.name} --events",
        )
    if env.config.webhooks.port is None:
        raise EnsoError(
            "Enso listens for no webhooks, since webhooks.port is not set.",
            hint="Choose a port: enso config set webhooks.port 8790",
        )
    return job.name


def _address(settings: WebhookSettings) -> str:
    host = _EVERY_INTERFACE.get(settings.host, settings.host)
    if ":" in host:
        return f"[{host}]:{settings.port}"
    return f"{host}:{settings.port}"
