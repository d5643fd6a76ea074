import pytest

from enso.wiring import open_env


@pytest.fixture
def notes(enso):
    """Writes files into a folder, by default the shared root."""
    enso.env = open_env(enso.home, "command")

    def write(files, root=enso.home.knowledge):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return root

    return write


@pytest.fixture
async def database(enso, notes):
    """For a test that changes notes, whose earlier versions are kept."""
    async with enso.offline():
        yield
