"""A PostgreSQL and a Temporal server of our own, on loopback, for tests and benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import psycopg

ROOT = Path(__file__).parents[1]
PATH = os.pathsep.join(
    [
        os.environ["PATH"],
        str(ROOT / ".tools/bin"),  # Where .ci/run puts Temporal.
        *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)),
    ]
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """Stopping it is a crash. Starting it again finds its data and its port as they were."""

    crash = signal.SIGKILL

    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp()), free_port()
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = self.launch(stdout=log, stderr=log, cwd=self.folder)
        deadline = time.monotonic() + 60
        while not self.is_ready():
            is_starting = self.process.poll() is None and time.monotonic() < deadline
            assert is_starting, (self.folder / "log").read_text()
            time.sleep(0.05)

    def stop(self):
        self.process.send_signal(self.crash)
        self.process.wait()


class Postgres(Server):
    crash = signal.SIGQUIT  # Its children end too, with no checkpoint.

    def __init__(self, durable=False):
        """What was not synced outlasts a crash of the server, though not of the machine."""
        self.options = [] if durable else ["-c", "fsync=off"]
        self.user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to run as root.
        self.names = (f"journal{number}" for number in count())

    def prepare(self):
        if self.user:
            shutil.chown(self.folder, "nobody")
        options = ["-D", "data", "-U", "peas", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        command = [shutil.which("initdb", path=PATH), *options]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self.user)

    def launch(self, **streams):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", *self.options]
        program = Path(shutil.which("initdb", path=PATH)).with_name("postgres")
        return subprocess.Popen([program, *options], **streams, **self.user)

    def is_ready(self):
        try:
            return self.sql("SELECT 1")
        except psycopg.OperationalError:
            return False

    def url(self, database="postgres"):
        return f"postgresql://peas@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as db:
            done = db.execute(statement)
            return done.fetchall() if done.description else None

    def new_database(self):
        self.sql(f"CREATE DATABASE {(name := next(self.names))}")
        return self.url(name)

    def drop(self, url):
        self.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


class Temporal(Server):
    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def launch(self, **streams):
        options = ["--headless", "--ip", "127.0.0.1", "--port", self.port, "--db-filename", "t.db"]
        return subprocess.Popen(**self._command("server", "start-dev", *options), **streams)

    def is_ready(self):
        return self.ask("workflow", "count").returncode == 0

    def ask(self, *args):
        command = self._command(*args, "--address", self.address)
        return subprocess.run(**command, capture_output=True, text=True)

    def _command(self, *args):
        return {
            "args": [shutil.which("temporal", path=PATH), *map(str, args)],
            "env": os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
        }
