"""Public mail samples, read from a real IMAP server as a Loop reads them."""

import asyncio
import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from connectors.mail import folders
from loops.inbox import Inbox
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.plugins import Watcher, make_services

FOLDER = Path(os.environ["SAMPLES"]) / "mail"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
NAMES = sorted(path.name for path in FOLDER.glob("*.eml"))


async def read_all(server, cache):
    account = {"address": "me@example.org", "imap": server.url, "password": "env:MAIL_PASSWORD"}
    services = make_services(cache, mail={"work": account})
    watcher = Watcher(Inbox(), services, "work")
    try:
        found = await Inbox().check(replace(watcher.context, limit=len(NAMES)), None)
    finally:
        await services.connections.close()
    return dict(zip(NAMES, found.items, strict=True))


@pytest.fixture(scope="module")
def readings(tmp_path_factory):
    """Each sample read whole, and read as if it were too large for that."""
    cache = tmp_path_factory.mktemp("cache")
    with Dovecot() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MAIL_PASSWORD", PASSWORD)
        server.fill("me@example.org", [(FOLDER / name).read_bytes() for name in NAMES])
        whole = asyncio.run(read_all(server, cache))
        patch.setattr(folders, "LARGEST_WHOLE", 0)
        patch.setattr(folders, "EXCERPT", 100)
        return whole, asyncio.run(read_all(server, cache))


def names(item):
    return [file["name"] for file in item.data["attachments"] if file["name"]]


@pytest.mark.parametrize("name", NAMES)
def test_a_sample_reads_as_expected(readings, name):
    item, expected = readings[0][name], dict(EXPECTED[name])
    phrase = expected.pop("body_phrase", "")
    read = {"subject": item.title, "from": item.author, "attachments": names(item)}
    assert {field: read[field] for field in expected} == expected
    assert phrase in item.text
    assert not item.data["partial"]


@pytest.mark.parametrize("name", [name for name in NAMES if "attachments" in EXPECTED[name]])
def test_attachments_are_listed_without_downloading_them(readings, name):
    assert names(readings[1][name]) == EXPECTED[name]["attachments"]


@pytest.mark.parametrize("name", [name for name in NAMES if name.startswith("sisimai-")])
def test_bounces_and_auto_replies_are_marked(readings, name):
    assert readings[0][name].data["automatic"]
