"""Journals and clocks that cannot be trusted, and the format that later releases must read."""

import os
import signal
import sqlite3
import stat
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
import till
import till_faults
from till import Pay
from till_rig import PATIENCE, Clock, Desk, outcomes, ticket

from peaslab import InputError, replace
from peaslab.live import Inbox
from peaslab.live.journal import Journal, JournalError
from peaslab.live.tokens import Tokens


@pytest.fixture
def place(tmp_path):
    """What is here is about the file. test_postgres.py has the like for a server."""
    return tmp_path / "peas.db"


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def assert_refused(desk, words, **options):
    calls = desk.bank.sql("SELECT * FROM calls")
    run = desk.live(ticket("pay 40"), **options).wait()
    assert (run.code, run.results) == (4, []), run.errors
    assert run.errors.startswith("Error: ")
    assert words in run.errors
    assert desk.bank.sql("SELECT * FROM calls") == calls


@pytest.mark.parametrize("kilobytes", range(100, 200, 12))
def test_on_a_full_disk_no_write_runs_unrecorded(desk, kilobytes):
    requests = [ticket("pay 1", id=f"t{n}") for n in range(12)]
    desk.run(ticket(id="first"))
    run = desk.live(*requests, prepare=partial(till_faults.disk_of, kilobytes * 1024)).wait()
    assert run.code == 4
    assert run.errors.startswith(f"Error: {desk.journal}: the journal cannot be used: ")

    again = desk.live(*requests).wait()
    assert again.results[: len(run.results)] == run.results
    assert {result["trace"][1]["outcome"] for result in again.results} <= {"ok", "unknown"}
    assert sorted(desk.bank.keys("pay")) == sorted(f"till:t{n}:1" for n in range(12))


def test_a_disk_too_full_for_a_new_journal_leaves_one_that_works_later(desk):
    assert_refused(desk, "the journal cannot be used", prepare=partial(till_faults.disk_of, 5000))
    assert desk.run(ticket("pay 40")).status == "closed"


@pytest.mark.parametrize("locked", ["peas.db", "peas.db-workers", "."])
def test_a_read_only_journal_runs_nothing(locked):
    with tempfile.TemporaryDirectory() as folder:  # Nobody else may enter pytest's own.
        desk = Desk(folder)
        desk.bank.create()
        desk.run(ticket(id="first"))
        for name in ("run.jsonl", "run.out", "run.err"):
            (desk.folder / name).touch()
        if os.getuid() == 0:
            for path in (desk.folder, *desk.folder.rglob("*")):
                os.chown(path, till_faults.NOBODY, -1)
        (desk.folder / locked).chmod(0o500)
        assert_refused(desk, "the journal cannot be used", prepare=till_faults.unprivileged)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"x" * len(data),
        lambda data: data[:5000],
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
        lambda data: data.replace(b'"writes":1', b'"writes":0'),
        lambda data: data.replace(b'"kind":"returned"', b'"kind":"retumned"'),
    ],
    ids=["overwritten", "cut short", "pages", "a state", "history"],
)
def test_a_damaged_journal_runs_nothing(desk, damage):
    desk.run(ticket("pay 40"))
    desk.journal.write_bytes(damage(desk.journal.read_bytes()))
    assert_refused(desk, "peas.db: the journal")


def test_a_foreign_database_is_left_untouched(desk):
    sql(desk.journal, "CREATE TABLE customers (name)")
    before = desk.journal.read_bytes(), desk.journal.stat().st_mode
    assert_refused(desk, "this database is not a journal")
    assert (desk.journal.read_bytes(), desk.journal.stat().st_mode) == before
    assert list(desk.folder.glob("peas.db*")) == [desk.journal]


def test_a_newer_journal_is_left_untouched(desk):
    desk.run(ticket(id="first"))
    sql(desk.journal, "UPDATE journal SET format = 99")
    before = desk.journal.read_bytes()
    assert_refused(desk, "this journal has format 99")
    assert desk.journal.read_bytes() == before


@pytest.mark.parametrize("path", [".", "no/such/folder.db", ":memory:", ""])
def test_a_path_that_can_hold_no_journal(desk, path):
    assert_refused(desk, "journal", options=["--journal", path])


@pytest.mark.parametrize("made_empty", [False, True])
def test_only_its_owner_can_read_a_journal_or_its_side_files(desk, made_empty):
    before = os.umask(0)
    try:
        if made_empty:
            desk.journal.touch()
        with desk.runtime() as runtime:
            runtime.run(ticket("pay 40"))
            modes = {p.name: stat.S_IMODE(p.stat().st_mode) for p in desk.folder.glob("peas.db*")}
    finally:
        os.umask(before)
    files = dict.fromkeys(["peas.db", "peas.db-wal", "peas.db-shm"], 0o600)
    assert modes == files | {"peas.db-workers": 0o700}


def test_a_clock_that_has_stepped_back_runs_nothing(desk):
    ahead = Clock()
    ahead.offset = 600_000
    waiting = desk.run(ticket("pay 60", id="first"), clock=ahead).ticket
    assert_refused(desk, "set the clock right")
    with pytest.raises(InputError, match="set the clock right"):
        desk.answer("approve", waiting)
    assert len(desk.waiting()) == 1


def test_a_clock_that_steps_back_during_a_run_revives_no_approval(desk):
    request, clock = ticket("pay 60"), Clock()
    with desk.runtime(clock=clock) as runtime:
        desk.answer("approve", runtime.run(request).ticket)
        clock.offset = 3_600_001
        runtime.run(ticket(id="other"))
        clock.offset = 0
        assert runtime.run(request).trace[1].guard_reason == "approval-expired"


def test_ctrl_c_while_waiting_for_another_writer_leaves_the_journal_unlocked(desk):
    with Journal(desk.journal) as journal:
        # The statement has begun the transaction by the time that Python sees the signal.
        journal.database._writer.set_trace_callback(lambda statement: waiting.set())
        other = sqlite3.connect(desk.journal, isolation_level=None, check_same_thread=False)
        other.execute("BEGIN IMMEDIATE")
        waiting, interval = threading.Event(), sys.getswitchinterval()

        def interrupt():
            assert waiting.wait(PATIENCE)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            other.close()

        # So that the other thread runs only once this one is blocked inside SQLite.
        sys.setswitchinterval(PATIENCE)
        with ThreadPoolExecutor() as pool, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            try:
                pool.submit(interrupt)
                journal.write(lambda transaction: transaction.mark(1))
            finally:
                sys.setswitchinterval(interval)
        journal.write(lambda transaction: transaction.mark(2))
        assert journal.latest() == 2


def test_facts_that_cannot_be_stored_send_nothing_and_spare_other_episodes(desk):
    def sensor(facts):
        return object() if facts.ticket.id == "bad" else facts

    with desk.runtime(replace(till.task(), sensor=sensor)) as runtime:
        with pytest.raises(InputError, match="'bad' cannot be stored"):
            runtime.open({"id": "bad"}).submit(Pay("A", 1))
        assert runtime.open({"id": "good"}).submit(Pay("A", 2)).ok
    assert desk.bank.paid() == [2]


def test_a_closed_journal_says_so(desk):
    with Journal(desk.journal) as journal:
        pass
    with pytest.raises(JournalError, match="closed"):
        journal.write(lambda transaction: None)


def test_a_version_1_journal_opens_whole(desk, new_place, peas):
    """journal-v1.sql is as the first release wrote it. Never make it again: migrate it."""
    sql(desk.journal, Path(__file__).with_name("journal-v1.sql").read_text())
    if "://" in (server := new_place(desk.folder)):
        assert peas("journal", "copy", server, "--journal", desk.journal).returncode == 0
        desk.journal = server

    def then():  # The day on which it was written, when its questions were still open.
        return 1_700_000_060_000

    with Journal(desk.journal, clock=then) as journal:
        inbox = Inbox(journal)
        steps = {row.id: len(inbox.history(row)[0]) for row in journal.episodes()}
        assert steps == {
            "paid": 4,
            "rejected": 1,
            "pruned": 0,
            "hosted": 2,
            "unknown": 2,
            "sent": 2,
            "approved": 2,
        }
        items = {item.id: item for item in inbox.waiting()}
        assert {id: item.key for id, item in items.items()} == {
            "sent": "till:sent:1",
            "unknown": "till:unknown:1",
            "approved": None,
        }
        assert Tokens(journal).find("peas_fixture").name == "bot"
        assert journal.queued("till", 10) == [(5, 2)]
        assert items["approved"].answer.by == "reviewer"
        assert journal.write(lambda t: t.limits("till").used("within-cap", "A", None)) == 45
        assert journal.write(lambda t: t.limits("till").used("within-cap", "A", then())) == 15
        inbox.settle(items["unknown"].ticket, "reviewer", True, {"amount": 7})

    with desk.runtime(clock=then) as runtime:
        paid = runtime.run(ticket("pay 10", "refund 11", id="paid"))
        assert outcomes(paid) == ["lookup ok", "pay ok", "refund ok", "close close"]
        assert runtime.run(ticket("pay 4", id="pruned")).status == "closed"
        assert runtime.open({"id": "hosted"}).submit(Pay("A", 5), "k").step.step == 1
        assert runtime.open({"id": "rejected"}).submit(Pay("B", 60)).status == "refused"
        assert runtime.run(ticket("pay 7", id="unknown")).status == "closed"
        assert runtime.run(ticket("refund 8", id="sent")).status == "closed"
        # Its yes was given to other code.
        assert runtime.run(ticket("pay 60", id="approved", order="B")).reason == "approval-required"
    assert desk.bank.sql("SELECT key, amount FROM payments") == [("till:sent:1", 8)]
