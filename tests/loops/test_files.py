import asyncio
import hashlib
import json
import os
import random
import shutil
from contextlib import aclosing
from datetime import timedelta

import pytest

from agentd.core.effects import file_trace
from agentd.core.errors import Invalid, TooLarge, Transient
from connectors.folders import changes, index, scan, trails
from loops.files import Files
from tests.support.owner import WAIT, act, shared, start, write
from tests.support.plugins import Watcher, make_services
from tests.support.waiting import until


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    for name in "ab":
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def watch(tmp_path, folder):
    async def watch(source=folder, settle="0s", **options):
        services = make_services(tmp_path / "cache")
        watcher = Watcher(Files(settle=settle, **options), services, str(source))
        assert await watcher.check() == []
        return watcher

    return watch


async def news(watcher):
    return [item.title for item in await watcher.check()]


async def test_created_changed_and_deleted_with_a_trace_and_no_content(watch, folder):
    watcher = await watch()
    (folder / "a").write_text("private words")
    (folder / "b").unlink()
    (folder / "in").mkdir()
    (folder / "in/c").touch()
    items = await watcher.check()
    assert [item.title for item in items] == ["Changed: a", "Deleted: b", "Created: in/c"]
    assert items[0].data == {"type": "changed", "path": f"{folder}/a", "name": "a", "size": 13}
    assert items[0].trace == file_trace(f"{folder}/a", hashlib.sha256(b"private words").hexdigest())
    assert "private words" not in repr(items)
    assert await news(watcher) == []


async def test_a_file_that_comes_and_goes_is_news_each_time(watch, folder, tmp_path):
    watcher = await watch()
    for _ in range(2):
        (folder / "a").rename(tmp_path / "a")
        assert await news(watcher) == ["Deleted: a"]
        (tmp_path / "a").rename(folder / "a")
        assert await news(watcher) == ["Created: a"]
    assert len(list((tmp_path / "cache/files").iterdir())) <= 2


async def test_checks_that_were_never_committed_lose_nothing(watch, folder):
    watcher = await watch()
    for name in "ab":
        (folder / name).unlink()
        await watcher.kind.check(watcher.context, watcher.checkpoint)
        await watcher.kind.check(watcher.context, None)  # a preview
    assert await news(watcher) == ["Deleted: a", "Deleted: b"]


async def test_a_lost_cache_costs_only_the_names_of_deleted_files(watch, folder, tmp_path):
    (folder / "same").touch()
    watcher = await watch()
    shutil.rmtree(tmp_path / "cache")
    (folder / "a").write_text("longer")
    (folder / "b").rename(folder / "c")
    assert await news(watcher) == [f"Deleted: 1 file in {folder}", "Changed: a", "Created: c"]
    assert await news(watcher) == []


async def test_fifty_thousand_files(watch, folder):
    for number in range(50_000):
        os.link(folder / "ab"[number % 2], folder / f"{number:05}")
    watcher = await watch()
    assert len(json.dumps(watcher.checkpoint)) < 1000
    for number in range(1500):
        (folder / f"{number:05}").unlink()
    assert len(await news(watcher)) == changes.MAX_EVENTS
    assert watcher.found.again
    assert len(await news(watcher)) == 500
    assert not watcher.found.again


async def test_a_missing_or_swapped_folder_is_a_failure_until_it_is_back(watch, folder, tmp_path):
    watcher = await watch()
    folder.rename(tmp_path / "away")
    with pytest.raises(Transient, match="No such file"):
        await watcher.check()
    folder.mkdir()  # as a bare mount point looks
    with pytest.raises(Transient, match="unmounted"):
        await watcher.check()
    (tmp_path / "away").replace(folder)
    assert await news(watcher) == []


async def test_a_stray_file_on_a_bare_mount_point_hides_nothing(
    watch, folder, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "ismount", lambda _: True)
        watcher = await watch()
    folder.rename(tmp_path / "away")
    folder.mkdir()
    (folder / "stray").touch()
    with pytest.raises(Transient, match="unmounted"):
        await watcher.check()


async def test_links_never_lead_out(watch, folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "x").touch()
    watcher = await watch()
    (folder / "out").symlink_to(outside)
    (folder / "file").symlink_to(outside / "x")
    os.mkfifo(folder / "pipe")
    assert await news(watcher) == []
    assert [scan.sha256(folder, path, 0) for path in ("out/x", "file", "pipe")] == [""] * 3
    folder.rename(tmp_path / "away")
    folder.symlink_to(outside)
    with pytest.raises(Transient, match="link"):
        await watcher.check()


async def test_a_write_is_reported_once_it_has_settled(watch, folder, monkeypatch):
    watcher = await watch(settle="0.01s")

    def scan_then_write(*arguments):
        listing = scan.scan(*arguments)
        with (folder / "download").open("a") as file:
            file.write("more")
        return listing

    (folder / "download").touch()
    (folder / "done").touch()
    with monkeypatch.context() as patch:
        patch.setattr(changes, "scan", scan_then_write)
        assert await news(watcher) == ["Created: done"]
    assert watcher.found.again
    assert await news(watcher) == ["Created: download"]


async def test_temporary_files_and_globs(watch, folder):
    everything, some = await watch(), await watch(match=["*.pdf"], ignore=["old/"])
    (folder / "old").mkdir()
    for name in (".a.swp", "a~", "~$a.pdf", "#a#", "a.crdownload", "A.PDF", "old/b.pdf", "c.txt"):
        (folder / name).touch()
    assert await news(everything) == ["Created: A.PDF", "Created: c.txt", "Created: old/b.pdf"]
    assert await news(some) == ["Created: A.PDF"]


async def test_one_file(watch, folder):
    watcher = await watch(folder / "a")
    (folder / "a").unlink()
    (folder / "b").unlink()
    assert await news(watcher) == ["Deleted: a"]
    (folder / "a").touch()
    assert await news(watcher) == ["Created: a"]


async def test_what_is_recognised_and_what_is_refused(watch, folder, monkeypatch):
    sources = (folder, folder / "a", folder / "none", ".", "/a\0", "/" + "x" * 5000)
    assert [await Files.recognise(None, str(x)) for x in sources] == [40, 40, 0, 0, 0, 0]
    with pytest.raises(Invalid, match="absolute"):
        await watch("relative")
    monkeypatch.setattr(scan, "MAX_FILES", 1)
    with pytest.raises(TooLarge, match="ignore"):
        await watch()


async def test_the_listener_hints_at_a_change_in_a_new_subfolder(watch, folder):
    watcher = await watch()
    async with asyncio.timeout(30), aclosing(watcher.kind.listen(watcher.context)) as hints:
        await anext(hints)
        (folder / "in").mkdir()
        await anext(hints)
        (folder / "in/c").touch()
        assert await anext(hints) is None


async def test_the_daemon_sees_changes_live_and_after_a_restart(agent, folder):
    async def reported(*titles):
        return tuple(event["title"] for event in await agent.items("/events")) == titles

    await agent.post("/loops", name="f", kind="files", source=str(folder), options={"settle": "0s"})
    await agent.settle()
    (folder / os.fsdecode(b"caf\xe9")).touch()
    await until(lambda: reported("Created: caf\ufffd"))
    await agent.stop()
    (folder / "a").unlink()
    await agent.start()
    await until(lambda: reported("Created: caf\ufffd", "Deleted: a"))


async def test_the_agents_own_write_does_not_wake_it(agent, model, folder):
    async def verdicts():
        await agent.advance("1h")
        return [(event["title"], event["state"]) for event in await agent.items("/events")]

    await shared(agent, folder)
    await start(agent, start=False)
    await agent.post("/grants", task="job", kind="folder", name=str(folder))
    watched = {"kind": "files", "source": str(folder), "options": {"settle": "0s"}}
    await act(agent, "/loops", name="f", task="job", **watched)
    model.script([write(folder / "log"), WAIT], WAIT)

    (folder / "new").write_text("By hand")
    await verdicts()
    assert await verdicts() == [("Created: new", "delivered"), ("Created: log", "filtered")]
    assert len(model.requests) == 1

    (folder / "log").write_text("Edited by hand")
    assert (await verdicts())[2:] == [("Changed: log", "delivered")]


def save(path, content):
    later = path.stat().st_mtime + 1
    path.write_text(content)
    os.utime(path, (later, later))


async def test_a_save_with_the_same_content_is_no_change(watch, folder):
    watcher = await watch()
    save(folder / "a", "a")
    save(folder / "b", "x")
    assert await news(watcher) == ["Changed: b"]
    assert watcher.found.again is None
    save(folder / "b", "x")
    assert await news(watcher) == []
    save(folder / "b", "b")
    assert await news(watcher) == ["Changed: b"]
    (folder / "a").unlink()
    assert await news(watcher) == ["Deleted: a"]
    (folder / "a").write_text("a")
    assert await news(watcher) == ["Created: a"]


async def test_each_touch_of_an_empty_marker_is_a_change(watch, folder):
    (folder / "done").touch()
    watcher = await watch()
    for _ in range(2):
        save(folder / "done", "")
        assert await news(watcher) == ["Changed: done"]


async def test_a_file_past_the_reading_at_set_up_is_reported_once(watch, folder, monkeypatch):
    monkeypatch.setattr(changes, "MAX_FIRST_READ", 1)
    save(folder / "b", "b")
    watcher = await watch()
    for expected in (["Changed: a"], []):
        save(folder / "a", "a")
        save(folder / "b", "b")
        assert await news(watcher) == expected


async def test_a_loop_from_before_contents_were_compared_reports_every_save(
    watch, folder, monkeypatch
):
    monkeypatch.setattr(changes, "MAX_FIRST_FILES", 0)
    watcher = await watch()
    del watcher.checkpoint["by_content"]
    assert await news(watcher) == []
    for _ in range(2):
        save(folder / "a", "a")
        assert await news(watcher) == ["Changed: a"]


@pytest.fixture
async def hinted(watch, folder, monkeypatch):
    """A watcher with a listener, and what gives it hints."""
    monkeypatch.setattr(index, "ROWS_IN_A_LINE", 7)
    for name in ("one", "two/deep"):
        (folder / name).mkdir(parents=True)
        for number in range(100):
            (folder / name / str(number)).write_text("text")
    watcher = await watch()
    with trails.kept(watcher.context) as trail:
        assert await news(watcher) == []
        yield watcher, trail.add


async def test_a_hint_has_only_its_paths_scanned_and_little_written(hinted, folder, tmp_path):
    watcher, hint = hinted
    base = watcher.checkpoint["index"]
    (folder / "one/1").write_text("other text")
    (folder / "one/2").unlink()
    (folder / "one/3").unlink()
    hint(["one/1", "one/2", "gone/already"])
    assert await news(watcher) == ["Changed: one/1", "Deleted: one/2"]
    assert watcher.found.current == "201 files, 804 bytes"
    assert await news(watcher) == ["Deleted: one/3"]
    assert watcher.checkpoint["index"] == base
    assert sum(each.stat().st_size for each in (tmp_path / "cache/file-changes").iterdir()) < 500
    shutil.rmtree(tmp_path / "cache/file-changes")
    assert await news(watcher) == []


async def test_a_hint_at_a_folder_covers_all_below_it(hinted, folder):
    watcher, hint = hinted
    (folder / "two").rename(folder / "three")
    (folder / "two").write_text("now a file")
    hint(["two", "two/deep/7", "three"])
    assert sorted(await news(watcher)) == sorted(
        [f"Created: three/deep/{number}" for number in range(100)]
        + [f"Deleted: two/deep/{number}" for number in range(100)]
        + ["Created: two"]
    )
    hint(["two/deep/7"])
    assert await news(watcher) == []
    assert await news(watcher) == []


async def test_a_hint_finds_new_content_under_the_old_size_and_time(hinted, folder):
    watcher, hint = hinted
    before = (folder / "a").stat()
    (folder / "a").write_text("x")
    os.utime(folder / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    hint(["a", "b"])
    assert await news(watcher) == ["Changed: a"]
    hint(["a"])
    assert await news(watcher) == []


async def test_hints_that_an_uncommitted_check_took_are_not_lost(hinted, folder):
    watcher, hint = hinted
    for name in "ab":
        (folder / name).unlink()
    hint(["a"])
    await watcher.kind.check(watcher.context, watcher.checkpoint)
    hint(["b"])
    assert await news(watcher) == ["Deleted: a", "Deleted: b"]


async def test_steady_hints_do_not_put_off_the_whole_scan(hinted, folder, monkeypatch):
    watcher, hint = hinted
    monkeypatch.setattr(trails, "WHOLE_SCAN_EVERY", timedelta(0))
    (folder / "a").unlink()
    hint(["b"])
    assert await news(watcher) == ["Deleted: a"]


async def test_a_hint_in_an_unmounted_folder_is_no_deletion(hinted, folder, tmp_path):
    watcher, hint = hinted
    folder.rename(tmp_path / "away")
    folder.mkdir()
    hint(["a"])
    with pytest.raises(Transient, match="unmounted"):
        await watcher.check()


async def test_the_listener_names_the_paths_to_scan(watch, folder, tmp_path):
    os.link(folder / "b", tmp_path / "outside")
    watcher = await watch()
    async with aclosing(watcher.kind.listen(watcher.context)) as hints:
        await anext(hints)
        assert await news(watcher) == []
        (tmp_path / "outside").write_text("unheard")
        (folder / "a").rename(folder / "c")
        await anext(hints)
        assert await news(watcher) == ["Deleted: a", "Created: c"]
        assert await news(watcher) == ["Changed: b"]


async def test_hinted_checks_keep_the_index_as_a_whole_scan_would(hinted, folder):
    watcher, hint = hinted
    names = ['q"uote', "é\n\u2028", "one/1", "one/10", "two/deep/5", "new", os.fsdecode(b"\xff")]
    chance = random.Random(1)
    for size in range(5, 65):
        file = folder / (name := chance.choice(names))
        type = chance.choice(["changed", "deleted"]) if file.exists() else "created"
        file.unlink() if type == "deleted" else file.write_bytes(b"x" * size)
        hint([name])
        assert [item.data["type"] for item in await watcher.check()] == [type]
    sizes = [each.stat().st_size for each in folder.rglob("*") if each.is_file()]
    assert watcher.found.current == f"{len(sizes)} files, {sum(sizes):,} bytes"
    assert await news(watcher) == []


async def test_an_index_of_the_first_release_is_built_on(watch, folder):
    watcher = await watch()
    del watcher.checkpoint["size"], watcher.checkpoint["changes"]
    (folder / "b").unlink()
    assert await news(watcher) == ["Deleted: b"]
    assert watcher.found.current == "1 file, 1 byte"
