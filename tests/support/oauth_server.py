"""An MCP server behind OAuth, made with the official SDK. It signs in whoever opens its link.

Run it with a port. POST /expire ends its access tokens, and POST /revoke-all every token.
"""

import secrets
import sys
import time

from mcp.server import MCPServer
from mcp.server.auth import provider
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken
from mcp.types import ToolAnnotations
from starlette.responses import Response

PORT = int(sys.argv[1])
BASE = f"http://127.0.0.1:{PORT}"
clients, codes, access, refresh = {}, {}, {}, {}


class Issuer:
    async def get_client(self, client_id):
        return clients.get(client_id)

    async def register_client(self, client_info):
        clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        given = params.model_dump(exclude={"state", "scopes"})
        codes[code] = provider.AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 600, client_id=client.client_id, **given
        )
        return provider.construct_redirect_uri(
            str(params.redirect_uri), code=code, state=params.state
        )

    async def load_authorization_code(self, client, authorization_code):
        return codes.pop(authorization_code, None)

    async def load_refresh_token(self, client, refresh_token):
        return refresh.pop(refresh_token, None)

    async def load_access_token(self, token):
        return access.get(token)

    async def exchange_authorization_code(self, client, *_):
        short, long = f"access-{secrets.token_hex(16)}", secrets.token_hex(16)
        whose = {"client_id": client.client_id, "scopes": [], "resource": f"{BASE}/mcp"}
        access[short] = provider.AccessToken(token=short, **whose)
        refresh[long] = provider.RefreshToken(token=long, **whose)
        return OAuthToken(access_token=short, refresh_token=long, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code


settings = AuthSettings(
    issuer_url=BASE,
    resource_server_url=f"{BASE}/mcp",
    validate_token_resource=True,
    client_registration_options=ClientRegistrationOptions(enabled=True),
)
server = MCPServer("diary", auth_server_provider=Issuer(), auth=settings, log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def whoami() -> str:
    return f"Ada, with {get_access_token().token}"


@server.custom_route("/expire", ["POST"])
async def expire(request):
    access.clear()
    return Response()


@server.custom_route("/revoke-all", ["POST"])
async def revoke_all(request):
    refresh.clear()
    return await expire(request)


server.run("streamable-http", port=PORT)
