import re
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest
from till_rig import PATIENCE, TASK, TOOLS, Desk, until

from peaslab.live.journal import Journal
from peaslab.live.tokens import Tokens


class Site(Desk):
    """`peas serve` in a process of its own, on the till."""

    def __init__(self, folder, journal, stack):
        super().__init__(folder, journal)
        self.bank.create()
        self._stack = stack
        self.book = stack.enter_context(Journal(journal))
        self.tokens = Tokens(self.book)

    def start(self, *args):
        log = self.folder / "serve.log"
        command = [sys.executable, "-m", "peaslab", "serve", *(args or [TASK, "--tools", TOOLS])]
        command += ["--http", "0", "--journal", str(self.journal)]
        with log.open("w") as errors:
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=errors)
        self._stack.callback(self.stop, self.process)
        until(lambda: "\n" in log.read_text())
        self.greeting = log.read_text()
        self.url = re.match(r"Serving (http://127\.0\.0\.1:\d+) ", self.greeting)[1]
        return self

    def stop(self, process):
        process.terminate()
        process.wait(PATIENCE)

    def client(self, name=None, role="reviewer"):
        headers = {"Authorization": f"Bearer {self.tokens.create(name, role)}"} if name else {}
        made = httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=PATIENCE)
        return self._stack.enter_context(made)


@pytest.fixture
def site(tmp_path, place):
    with ExitStack() as stack:
        yield Site(tmp_path, place, stack)
    log = tmp_path / "serve.log"
    assert "Exception" not in (log.read_text() if log.exists() else "")
