import pytest

from tests.channels.adapters.telegram import App


@pytest.fixture
async def telegram(tmp_path):
    (folder := tmp_path / "telegram").mkdir()
    async with App(folder) as app:
        yield app
