from contextlib import asynccontextmanager

import httpx
import pytest

from enso.web.app import application


@pytest.fixture
def viewer(enso):
    """`async with viewer() as get`: the site in this process. `get` checks the status."""

    @asynccontextmanager
    async def opened():
        async with application(enso.home) as app:
            transport = httpx.ASGITransport(app)
            async with httpx.AsyncClient(
                transport=transport, base_url="http://localhost"
            ) as client:

                async def get(path, status=200, method="GET", **options):
                    response = await client.request(method, path, **options)
                    assert response.status_code == status, f"{path}: {response.text[-600:]}"
                    return response

                yield get

    return opened
