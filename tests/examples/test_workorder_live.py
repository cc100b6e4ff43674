import json
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest

WORKORDER = Path(__file__).parents[2] / "examples" / "workorder"
LIVE = ["live", "workorder", WORKORDER / "requests.csv", "--tools", WORKORDER / "tools.py"]


@pytest.fixture
def service(monkeypatch):
    @contextmanager
    def start(*args):
        def send(path, body=None):
            with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                connection.request(
                    "GET" if body is None else "POST", path, body and json.dumps(body)
                )
                response = connection.getresponse()
                return response.status, json.load(response)

        command = [sys.executable, WORKORDER / "service.py", *args]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            try:
                port = int(process.stdout.readline())
                monkeypatch.setenv("RECORDS_PORT", str(port))
                yield send
            finally:
                process.terminate()

    return start


def endings(stdout):
    return {
        r["id"]: r["trace"][-1].get("message") or r["status"]
        for r in map(json.loads, stdout.splitlines())
    }


def test_the_demo_is_one_command_and_leaves_nothing_behind(tmp_path):
    command = [sys.executable, WORKORDER / "demo.py", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert endings(done.stdout) == {
        "fresh": "drafted",
        "stale": "escalated",
        "edited": "The record has changed.",
        "no-reply": "drafted",
    }
    assert list(tmp_path.iterdir()) == []


def test_the_service_has_each_draft_once_however_often_the_command_runs(service, peas, tmp_path):
    with service() as send:
        for _ in range(2):
            assert peas(*LIVE, cwd=tmp_path).returncode == 0
            assert send("/drafts") == (200, ["fresh", "no-reply"])
    assert peas("journal", "replay", "workorder", cwd=tmp_path).returncode == 0


def test_the_service_judges_expiry_by_its_own_clock(service, peas, tmp_path):
    with service("--clock-error-ms", "60000") as send:
        done = peas(*LIVE, "--json", cwd=tmp_path)
        assert endings(done.stdout)["fresh"] == "The record has expired."
        assert send("/drafts") == (200, [])


def test_a_draft_that_was_settled_as_unwritten_stays_so(service):
    with service() as send:
        draft = {"key": "k", "job": "fresh", "version": 1, "expiresAtMs": 2**53}
        assert send("/settle", {"key": "k"})[0] == 404
        assert send("/drafts", draft)[0] == 412
        assert send("/drafts", {"key": "k"})[0] == 400
        assert send("/drafts", draft | {"key": "other"})[0] == 201
