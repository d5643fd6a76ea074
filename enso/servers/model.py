"""A server as Enso keeps it, with its tools."""

import json
from typing import Any

from attrs import Factory, evolve, field, frozen

from enso.core.files import sha256

Json = dict[str, Any]
CALL_SECONDS = 120


@frozen
class ServerTool:
    name: str
    title: str
    description: str
    schema: dict[str, Any]
    reads: bool  # Whether it says that it only reads.

    @property
    def fingerprint(self) -> str:
        definition = [self.name, self.title, self.description, self.schema, self.reads]
        return sha256(json.dumps(definition, sort_keys=True))


@frozen
class Server:
    """It is a `command`, a `url`, or Playwright for a browser `profile`."""

    name: str
    command: list[str] = Factory(list)
    url: str = ""
    profile: str = ""
    variables: dict[str, str] = Factory(dict)
    # By variable. An empty value is looked up in secrets/*.env at each start.
    secrets: dict[str, str] = field(factory=dict, repr=False)
    headers: dict[str, str] = field(factory=dict, repr=False)
    client_id: str = ""
    issuer: str = ""
    workspaces: list[str] = Factory(list)  # Without any, it serves all that are the owner's.
    only: list[str] = Factory(list)  # Without any, all its tools are offered.
    timeout: int = CALL_SECONDS
    editable: list[str] = Factory(list)  # Its paths that the owner knows an agent can change.
    instructions: str = ""
    tools: list[ServerTool] = Factory(list)
    accepted: dict[str, str] = Factory(dict)  # The fingerprint of each tool as the owner saw it.
    sign_in: str = ""  # The `state` of the sign-in that is under way.

    @property
    def offered(self) -> list[ServerTool]:
        if self.only:
            return [tool for tool in self.tools if tool.name in self.only]
        if self.profile:  # That code would run outside the page, and so outside every sandbox.
            return [tool for tool in self.tools if not tool.name.startswith("browser_run_code")]
        return self.tools

    def is_accepted(self, tool: ServerTool) -> bool:
        return self.accepted.get(tool.name) == tool.fingerprint

    def accepting(self, *tools: ServerTool) -> "Server":
        return evolve(self, accepted=self.accepted | {x.name: x.fingerprint for x in tools})

    def listing(self, listed: Json) -> "Server":
        """With the tools that it has just listed."""
        tools = [ServerTool(**each) for each in listed["tools"]]
        return evolve(self, tools=tools, instructions=listed["instructions"])
