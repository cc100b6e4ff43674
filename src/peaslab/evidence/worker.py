"""Runs a review in a process of its own.

There every module is imported afresh, so that each file is seen, and the folder and the hash seed
are the same wherever it runs. Nor can an `exit(0)` in the author's code pass for an approval. It is
no sandbox.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from peaslab.core.errors import InputError
from peaslab.core.values import Value
from peaslab.evidence.record import Case, Record
from peaslab.verification.graph import Graph


class Job(Value):
    cases: tuple[str, ...] = ()
    """The reviewer's own case files, as absolute paths."""
    graph: bool = False
    salt: bool = False
    """Whether the salt may be written, if one is needed."""


class Evidence(Value):
    record: Record
    """With no updates and no seal."""
    files: tuple[str, ...]
    """Those that are hashed, with nothing hidden in their names."""
    own_cases: tuple[Case, ...]
    graph: Graph | None
    test_output: dict[str, str]
    secrets: tuple[str, ...]
    """For hiding in what is added later, such as a reason. They are never written."""
    exposed: tuple[str, ...]
    """The places that hold sensitive values which are not made up."""
    unlisted: tuple[str, ...]
    """The files that were read, though they are no code and the author has not named them."""


def run(folder: Path, job: Job, tick: Callable[[], None]) -> Evidence:
    """`tick` is called a few times a second meanwhile."""
    start = "from peaslab.evidence.worker import serve; serve()"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", start, msgspec.json.encode(job).decode()],
            cwd=folder,
            env=_environment(scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        with process:
            try:
                answer = _wait(process, tick)
            finally:
                process.kill()
    if not answer or process.returncode:
        raise InputError(f"{folder}: its code ended the review, with status {process.returncode}")
    found: Evidence | str = msgspec.json.decode(answer, type=Evidence | str)
    if isinstance(found, str):
        raise InputError(found if folder == Path() else f"{folder}: {found}")
    return found


def serve() -> None:
    from peaslab.evidence.build import gather

    sys.dont_write_bytecode = True
    # A process that a test starts must not find stale bytecode either.
    os.environ["PYTHONPYCACHEPREFIX"] = tempfile.mkdtemp()
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # Whatever the author's code prints stays out of the answer.
        try:
            answer.write(msgspec.json.encode(gather(msgspec.json.decode(sys.argv[1], type=Job))))
        except (InputError, OSError) as error:
            answer.write(msgspec.json.encode(str(error).encode(errors="replace").decode()))
        except KeyboardInterrupt:  # The parent has had it too, and says so.
            pass


def _wait(process: "subprocess.Popen[bytes]", tick: Callable[[], None]) -> bytes:
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=0.2)[0]
        tick()


def _environment(scratch: str) -> dict[str, str]:
    dropped: tuple[str, ...] = ("PYTHONPYCACHEPREFIX", "PYTHONOPTIMIZE")
    dropped += ("PYTEST_ADDOPTS", "PYTEST_CURRENT_TEST")
    # The author's tests are not to stumble on the reviewer's journal, or on the keys that sign.
    dropped += ("PEAS_", "SSH_AUTH_SOCK")
    env = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    search = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    env["PYTHONPATH"] = os.pathsep.join(str(Path(entry).resolve()) for entry in search)
    return env | {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "TZ": "UTC", "TMPDIR": scratch}
