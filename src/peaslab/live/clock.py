"""Real time that never runs backward, since that would make old records look fresh."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime
from time import monotonic_ns, time_ns

from peaslab.core.errors import InputError

TOLERANCE_MS = 5_000


class Clock:
    """Unix milliseconds. If the system's clock steps back, this goes on from where it was."""

    def __init__(self, source: Callable[[], int] | None, floor: int) -> None:
        self.source = source or (lambda: time_ns() // 1_000_000)
        self._floor = floor
        self._lead = floor - monotonic_ns() // 1_000_000
        self._lock = threading.Lock()

    def __call__(self) -> int:
        with self._lock:
            wall, steady = self.source(), monotonic_ns() // 1_000_000
            if wall - steady >= self._lead - _JITTER_MS:
                self._lead = max(self._lead, wall - steady)
                return wall
            return steady + self._lead

    def check(self) -> None:
        """Time cannot be measured across a restart, so there a step back is an error."""
        if (wall := self.source()) < self._floor - TOLERANCE_MS:
            raise InputError(
                f"the clock reads {moment(wall)}, but the journal was written at "
                f"{moment(self._floor)}; set the clock right, or if it is right now, "
                "run `peas journal accept-clock`"
            )


def moment(ms: int) -> str:
    return datetime.fromtimestamp(min(ms, _YEAR_9999) // 1000, UTC).strftime(
        "%Y-%m-%d %H:%M:%S UTC"
    )


_JITTER_MS = 5  # The two clocks are not read at the same instant.
_YEAR_9999 = 253_402_300_799_000
