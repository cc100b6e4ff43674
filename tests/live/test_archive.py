import io
import json
import os

import pytest

from peaslab import InputError, Limit, Once, Stop, Task, Value
from peaslab.live import Runtime, archive
from peaslab.live.journal import Journal


class Job(Value):
    id: str
    note: str = ""


class Pay(Once):
    ends = Stop("paid", "done")


def budget(job, pay: Pay):
    return Limit(key="all", cap=3, window_ms=3_600_000)


TASK = Task(name="pay", request=Job, actions=[Pay], guards=[budget], policy=lambda job: Pay())
FOREVER = 2**53


@pytest.fixture
def calls():
    return []


@pytest.fixture
def runtime(place, calls):
    def pay(call):
        calls.append(call.request.id)
        if call.request.id == "unknown":
            raise OSError

    with Runtime(TASK, {"pay": pay}, place) as runtime:
        for id in ("a", "unknown", "b"):
            runtime.run(Job(id, f"private-{id}"))
        yield runtime


def exported(journal):
    archive.export(journal, out := io.BytesIO())
    return {line["id"]: line for line in map(json.loads, out.getvalue().splitlines())}


def test_what_is_pruned_is_in_the_export_and_gone_from_the_journal(runtime, place, tmp_path):
    before = exported(runtime.journal)
    assert [entry["kind"] for entry in before["a"]["history"]] == ["propose", "returned"]
    with archive.new_file(tmp_path / "old.jsonl") as out:
        assert archive.prune(runtime.journal, FOREVER, out) == 2
        assert archive.prune(runtime.journal, FOREVER, out) == 0
    kept = list(map(json.loads, (tmp_path / "old.jsonl").read_text().splitlines()))
    assert kept == [before["a"], before["b"]]
    assert exported(runtime.journal)["unknown"] == before["unknown"]
    if "://" in place:  # The server overwrites its own files in its own time.
        query = "SELECT state FROM episodes UNION SELECT entries FROM history"
        stored = b"".join(body for (body,) in runtime.journal.database.read(query, ()))
    else:
        runtime.close()
        stored = b"".join(p.read_bytes() for p in tmp_path.glob("peas.db*") if p.is_file())
    assert b"private-unknown" in stored
    assert b"private-a" not in stored


def test_duplicates_and_limits_outlive_pruning(runtime, calls):
    archive.prune(runtime.journal, FOREVER, None)
    assert runtime.run(Job("a", "private-a")).status == "paid"
    with pytest.raises(InputError, match="different request"):
        runtime.run(Job("a", "other"))
    assert runtime.run(Job("c")).trace[0].guard_reason == "limit-reached"
    assert calls == ["a", "unknown", "b"]


def test_nothing_is_pruned_until_its_export_is_on_disk(runtime, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    before = exported(runtime.journal)
    monkeypatch.setattr(os, "fsync", full)
    with (tmp_path / "old.jsonl").open("wb") as out, pytest.raises(OSError, match="No space"):
        archive.prune(runtime.journal, FOREVER, out)
    assert exported(runtime.journal) == before


def test_an_episode_that_moves_after_its_export_is_kept(runtime, tmp_path, monkeypatch):
    def meanwhile(_):
        runtime.open(Job("a", "private-a")).record_refused("pay", "It is over.")

    monkeypatch.setattr(os, "fsync", meanwhile)
    with (tmp_path / "old.jsonl").open("wb") as out:
        assert archive.prune(runtime.journal, FOREVER, out) == 1
    assert exported(runtime.journal)["a"]["history"][-1]["note"] == "It is over."


def test_every_batch_is_pruned_and_the_latest_time_stays(runtime, place, monkeypatch):
    monkeypatch.setattr(archive, "BATCH", 1)
    latest = runtime.journal.latest()
    assert archive.prune(runtime.journal, FOREVER, None) == 2
    with Journal(place) as journal:
        assert journal.latest() >= latest
