"""Which workers are alive. Each holds a lock, which the system frees the moment it dies.

That is why a crash needs no waiting out, and why a call that is still running somewhere cannot be
written off as not having acted.
"""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout


class Presence:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, exist_ok=True)
        self.name = secrets.token_hex(8)
        self._lock: FileLock | None = None

    def enter(self) -> None:
        # Under one lock, so that nobody sweeps up a file between its making and its locking.
        with FileLock(self.folder / "setup"):
            for path in self.folder.glob("*.lock"):
                if not self._is_alive(path.stem):
                    with suppress(OSError):
                        path.unlink()
            self._lock = FileLock(self._path(self.name), thread_local=False)
            self._lock.acquire()

    def leave(self) -> None:
        if self._lock is not None:
            self._lock.release()
            with suppress(OSError):
                self._path(self.name).unlink()

    def any_alive(self, names: Iterable[str]) -> bool:
        return any(map(self._is_alive, names))

    def _is_alive(self, name: str) -> bool:
        if not self._path(name).exists():
            return False
        try:
            with FileLock(self._path(name), blocking=False):
                return False
        except Timeout:
            return True

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.lock"
