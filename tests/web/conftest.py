from contextlib import asynccontextmanager

import httpx
import pytest

from enso.web.app import application

KEY = "0123456789abcdef" * 2


@pytest.fixture
def viewer(enso):
    """`async with viewer() as get`: the site in this process. `get` checks the status."""

    @asynccontextmanager
    async def opened():
        async with application(enso.home, KEY) as app:
            transport = httpx.ASGITransport(app)
            async with httpx.AsyncClient(
                transport=transport, base_url="http://127.0.0.1:8787"
            ) as client:

                async def get(path, status=200, method="GET", **options):
                    response = await client.request(method, path, **options)
                    assert response.status_code == status, f"{path}: {response.text[-600:]}"
                    return response

                await get("/static/icon.svg", params={"key": KEY})
                yield get

    return opened
