"""A round's time, and its share of the CPU."""

import time


class Budget:
    """At half of the CPU a round takes twice as long, and does the same work."""

    def __init__(self, seconds: float, share: float, n_cores: int) -> None:
        self.seconds = seconds
        self._share, self._n_cores = share, n_cores
        self._started = self._rested = time.monotonic()
        self._cpu_s = time.process_time()

    @property
    def spent_s(self) -> float:
        return (time.monotonic() - self._started) * self._share

    @property
    def left_s(self) -> float:
        return self.seconds - self.spent_s

    def rest(self) -> None:
        """Sleep until the work since the last rest is within the share."""
        if self._share < 1:
            due = self._rested + (time.process_time() - self._cpu_s) / (self._share * self._n_cores)
            time.sleep(max(0, due - time.monotonic()))
            self._rested, self._cpu_s = time.monotonic(), time.process_time()
