import pytest

from tests.support.forges import KINDS, SECRET, TOKEN, Forge
from tests.support.plugins import make_services
from tests.support.web import Site


@pytest.fixture(params=KINDS)
async def forge(request, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", TOKEN)
    monkeypatch.setenv("FORGE_HOOK", SECRET)
    async with Site() as storage, Forge(request.param, storage) as forge:
        yield forge


@pytest.fixture
def services(forge, tmp_path):
    return make_services(tmp_path, forges=forge.settings())
