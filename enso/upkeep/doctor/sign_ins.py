"""The doctor's check that the agent CLIs in use are signed in, which asks no model.

A CLI counts as signed out only if it says so itself, and has been given no other way to a model.
OpenCode needs no sign-in for some models, and the other CLIs have no command that tells.
"""

import re
from contextlib import suppress

from enso.config.model import Config
from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.core.findings import Finding
from enso.engine import Env
from enso.providers import confining
from enso.providers.base import Provider
from enso.providers.catalog import provider_for
from enso.sandbox.policy import Openings
from enso.upkeep.doctor import programs

PATIENCE_SECONDS = 20


async def signed_out(env: Env, config: Config) -> list[Finding]:
    found = []
    for name, workspace in programs.in_use(config).items():
        provider = provider_for(config, name)
        with suppress(EnsoError):  # That it cannot be started is reported elsewhere.
            if await _is_signed_out(env, provider, workspace):
                problem = f"{provider.title} is not signed in, so it cannot answer"
                fix = f"On Enso's machine, {provider.sign_in}."
                found.append(Finding("error", "providers", problem, fix))
    return found


async def _is_signed_out(env: Env, provider: Provider, workspace: str) -> bool:
    question = provider.sign_in_check
    if question is None:
        return False
    environ = confining.environment(env, workspace, provider, {}, Openings())
    environ["PATH"] = programs.search_path(env.home) or environ["PATH"]
    if provider.metered_key and environ.get(provider.metered_key):
        return False
    settings = [read_text(path) for path in provider.settings_files() if path.is_file()]
    flags = env.config.args_for(workspace, provider.name)
    if re.search(question.other_way, "\n".join([*settings, *flags])):
        return False
    argv = [env.config.program(provider.name), *question.words]
    done = await processes.run(argv, cwd=env.home.root, env=environ, timeout=PATIENCE_SECONDS)
    return re.search(question.refusal, done.stdout + done.stderr) is not None
