"""What only a server can do to a journal. The rest of this folder runs on both databases."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import servers
from till import Pay
from till_rig import Desk, Gate, down, ticket, until

from peaslab import InputError
from peaslab.live import archive
from peaslab.live.journal import Journal, JournalError, postgres
from peaslab.live.journal.database import TABLES
from peaslab.live.tokens import Tokens


@pytest.fixture(scope="module")
def server(program):
    """Not the shared one, since these tests crash it."""
    program("initdb", servers.PATH)
    with servers.Postgres() as server:
        yield server


@pytest.fixture
def place(server):
    return server.new_database()


def test_a_result_that_comes_while_the_server_is_down_is_kept(desk, server):
    gate = Gate(desk.bank.pay)
    with desk.runtime(tools={"pay": gate}) as runtime, ThreadPoolExecutor() as pool:
        result = pool.submit(runtime.run, ticket("pay 40"))
        assert gate.reached.wait(60)
        server.stop()
        gate.opened.set()
        until(desk.bank.paid)
        server.start()
        assert result.result().status == "closed"
    assert desk.bank.paid() == [40]


def test_a_restart_does_not_make_a_running_call_look_dead(desk, server):
    gate = Gate(desk.bank.pay)
    with desk.runtime(tools={"pay": gate}, tool_timeout=0.05) as runtime:
        waiting = runtime.run(ticket("pay 40")).ticket
        server.stop()
        server.start()
        with pytest.raises(InputError, match="still running"):
            desk.answer("settle", waiting, False)
        listed = "SELECT 1 FROM pg_stat_activity WHERE application_name LIKE 'peaslab _%'"
        until(lambda: server.sql(listed))
        gate.opened.set()
        until(lambda: not desk.waiting())
        assert runtime.run(ticket("pay 40")).status == "closed"


@pytest.mark.parametrize("stands", [False, True], ids=["undone", "committed"])
@pytest.mark.parametrize("commit", range(3))
def test_a_connection_lost_at_a_commit_repeats_no_effect(desk, monkeypatch, commit, stands):
    real, commits = psycopg.Connection.commit, iter(range(100))

    def cut(connection):
        is_cut = next(commits) == commit
        if stands or not is_cut:
            real(connection)
        if is_cut:
            connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    with desk.runtime(tool_timeout=0.5) as runtime:
        monkeypatch.setattr(psycopg.Connection, "commit", cut)
        result = runtime.run(ticket("pay 40"))
        assert runtime.journal.write(lambda t: t.limits("till").used("within-cap", "A", None)) == 40
    # An intent that may be another worker's is never sent.
    expected = ("waiting", []) if (commit, stands) == (0, True) else ("closed", [40])
    assert (result.status, desk.bank.paid()) == expected


def test_a_server_that_stays_away_is_an_error_and_nothing_is_sent(desk, server, monkeypatch):
    monkeypatch.setattr(postgres, "BUSY_SECONDS", 0)
    with desk.runtime() as runtime:
        session = runtime.open(ticket())
        server.stop()
        try:
            with pytest.raises(JournalError, match="cannot be used"):
                session.submit(Pay("A", 1))
        finally:
            server.start()
        monkeypatch.undo()
        assert session.submit(Pay("A", 2)).ok
    assert desk.bank.paid() == [2]


def test_the_servers_own_defaults_do_not_weaken_a_commit(place, server):
    name = place.rpartition("/")[2]
    server.sql(f"ALTER DATABASE {name} SET synchronous_commit = off")
    server.sql(f"ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read'")
    with Journal(place) as journal:
        query = (
            "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')"
        )
        found = journal.database.write(lambda db: db.execute(query).fetchall())
    assert found == [("on", "read committed")]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://peas:hunter2@{at}/absent", 'database "absent" does not exist'),
        ("postgresql://peas:hunter2%zz@{at}/postgres", "expected postgresql://"),
        ("postgresql://peas:x@hunter2@{at}/postgres", "write @ as %40"),
        ("postgresql://peas:hunter2/x@{at}/postgres", "write @ as %40"),
        ("postgres://peas@{at}/postgres?password=hunter2", "there is no journal here"),
        ("mysql://peas:hunter2@{at}/postgres", "or a postgresql:// URL"),
    ],
)
def test_an_error_never_shows_the_password(peas, server, url, words):
    done = peas("inbox", "--journal", url.format(at=f"127.0.0.1:{server.port}"))
    assert (done.returncode, words in done.stderr) == (4, True), done.stderr
    assert "hunter2" not in done.stderr


def test_a_foreign_schema_a_newer_format_and_a_wrong_clock_are_refused(place, server, monkeypatch):
    server.sql("CREATE SCHEMA peaslab; CREATE TABLE peaslab.episodes (title text)", place)
    with pytest.raises(JournalError, match="is not a journal"):
        Journal(place)
    server.sql("DROP TABLE peaslab.episodes", place)
    with ThreadPoolExecutor() as pool:  # All at once, as when a service is first deployed.
        list(pool.map(lambda _: Journal(place).close(), range(4)))
    server.sql("UPDATE peaslab.journal SET format = 99", place)
    with pytest.raises(JournalError, match="has format 99"):
        Journal(place)
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 60)
    with pytest.raises(JournalError, match="are 60 s apart"):
        Journal(place)


def tables(place):
    with Journal(place) as journal:
        queries = [f"SELECT * FROM {table}" for table in TABLES]
        return [sorted(journal.database.read(query, ())) for query in queries]


def test_a_copy_is_whole_and_retires_its_source(desk, peas, monkeypatch):
    monkeypatch.setattr(archive, "BATCH", 2)
    old = Desk(desk.folder)
    old.run(ticket("pay 30", "pay 30", id="paid"))
    old.run(ticket("pay 5", id="unknown"), tools={"pay": down})
    old.answer("approve", old.run(ticket("pay 60", id="approved", order="B")).ticket)
    with old.runtime() as runtime:
        runtime.open(ticket(id="hosted")).submit("close", key="k")
    with Journal(old.journal) as source, Journal(desk.journal) as target:
        Tokens(source).create("bot")
        assert archive.copy(source, target, retire=True) == 4
        with pytest.raises(JournalError, match="it has moved; use postgresql://"):
            Tokens(source).create("late")
    assert all(tables(old.journal))
    assert tables(desk.journal) == tables(old.journal)
    assert old.live(ticket("pay 1", id="new")).wait().code == 4

    back = desk.folder / "back.db"
    assert peas("journal", "copy", back, "--keep-open", "--journal", desk.journal).returncode == 0
    assert tables(back) == tables(old.journal)
    for target, words in [(back, "already has episodes"), (desk.journal, "the journal itself")]:
        assert words in peas("journal", "copy", target, "--journal", desk.journal).stderr

    assert desk.run(ticket("pay 30", "pay 30", id="paid")).status == "closed"
    assert desk.run(ticket("pay 60", id="approved", order="B")).status == "closed"
    assert desk.run(ticket("pay 36", id="over")).trace[1].guard_reason == "limit-reached"
    assert desk.bank.paid() == [30, 30, 60]


def test_a_journal_with_a_call_running_is_not_moved(desk, peas):
    old, gate = Desk(desk.folder), Gate(desk.bank.pay)
    with old.runtime(tools={"pay": gate}, tool_timeout=0.05) as runtime:
        runtime.run(ticket("pay 40"))
        done = peas("journal", "copy", desk.journal, "--journal", old.journal)
        gate.opened.set()
    assert (done.returncode, "'t' has a call running" in done.stderr) == (4, True)
    assert not any(tables(desk.journal))
