"""The makers' own CLIs, with a scratch HOME, an empty environment and a dummy key."""

import json
import os
import shutil
import socket
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from enso.providers.catalog import BUILT_IN
from tests.real.model import Model
from tests.support.harness import ROOT, Enso

CLIS = ROOT / ".cache/clis/node_modules/.bin"
# A CLI chooses its tools by the model's name, so each gets the one that a new home gives it.
MODELS = {name: BUILT_IN[name].suggested_model for name in ("claude", "codex", "grok", "opencode")}
BYPASS = {
    "claude": ["--allowedTools=Bash,mcp__enso"],  # It refuses its own bypass flag as root.
    "codex": ["--dangerously-bypass-approvals-and-sandbox"],
    "grok": ["--always-approve"],
    "opencode": ["--auto"],
}


class Real(Enso):
    def __init__(self, scratch, provider, model):
        super().__init__(scratch)
        self.provider, self.model = provider, model
        tools = self.user_home / "bin"
        tools.mkdir()
        (tools / provider).symlink_to((CLIS / provider).resolve())
        (tools / "node").symlink_to(shutil.which("node"))
        self.environ["PATH"] = f"{tools}:/usr/bin:/bin"
        self.environ |= {"DUMMY_KEY": "dummy"} | getattr(self, f"point_{provider}")(model.url)

    def use(self, *, bypass):
        """Write config.json, with the CLI's safe mode or with its permission checks off."""
        self.cli("init")
        args = BYPASS[self.provider] if bypass else []
        agent = {"provider": self.provider, "model": MODELS[self.provider], "effort": "high"}
        config = {"version": 1, "defaults": agent, "providers": {self.provider: {"args": args}}}
        self.home.config.write_text(json.dumps(config | {"agent": {"sandbox": not bypass}}))

    def start_anew(self):
        """A new home's defaults, as the first run writes them."""
        self.cli("chat", "/help")
        self.disable_bundled_jobs()

    def write(self, name, text):
        (self.user_home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.user_home / name).write_text(text)

    def point_claude(self, url):
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        return quiet | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}

    def point_codex(self, url):
        self.write(
            ".codex/config.toml",
            'model_provider = "local"\n[model_providers.local]\nname = "local"\n'
            f'base_url = "{url}/v1"\nenv_key = "DUMMY_KEY"\nwire_api = "responses"\n',
        )
        return {}

    def point_copilot(self, url):
        provider = {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_PROVIDER_API_KEY": "dummy"}
        quiet = {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false"}
        return provider | quiet | {"COPILOT_MODEL": "scripted"}

    def point_gemini(self, url):
        return {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url}

    def point_grok(self, url):
        name = MODELS["grok"]
        settings = f'model = "{name}"\nbase_url = "{url}/v1"\nenv_key = "DUMMY_KEY"\n'
        settings += 'supports_reasoning_effort = true\napi_backend = "chat_completions"\n'
        self.write(".grok/config.toml", f'[model."{name}"]\n{settings}')
        quiet = {"GROK_DISABLE_AUTOUPDATER": "1", "GROK_TELEMETRY_ENABLED": "0"}
        return quiet | {"GROK_OAUTH2_ISSUER": url, "GROK_OAUTH2_CLIENT_ID": "dummy"}

    def point_opencode(self, url):
        options = {"baseURL": f"{url}/v1", "apiKey": "dummy"}
        local = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"scripted": {}}}
        config = {"provider": {"local": local}, "model": "local/scripted"}
        self.write(".config/opencode/opencode.json", json.dumps(config))
        return {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}


@pytest.fixture(params=list(MODELS))
def real(request):
    """An Enso with one real CLI on its PATH. Choose which with `parametrize(indirect=True)`."""
    interfaces = [name for _, name in socket.if_nameindex() if name.startswith(("e", "w", "veth"))]
    assert not interfaces, "run this under tests/real/loopback-only, as `make test-real` does"
    assert os.path.exists(CLIS / request.param), "`make test-real` installs the CLIs"
    # Not under /tmp, since Codex's sandbox lets it write there, and a real home is elsewhere.
    with (
        Model() as model,
        TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as scratch,
    ):
        made = Real(Path(scratch), request.param, model)
        yield made
        made.close()
