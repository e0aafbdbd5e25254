"""A round's time, and its share of the CPU."""

import time

PACE_SPAN_S = 3.0  # of work, over which the machine's pace is measured


class Budget:
    """At half of the CPU a round takes twice as long, and does the same work.

    On a busy machine it takes no longer, and does less. So work that is still to come is reckoned in `work_s`, seconds
    of the processor, and turned into time at the pace that the machine has had lately.
    """

    def __init__(self, seconds: float, share: float, n_cores: int, head_start_s: float = 0) -> None:
        self.seconds = seconds
        self._share, self._n_cores = share, n_cores
        self._rested, self._cpu_s = time.monotonic(), time.process_time()
        self._started = self._rested - head_start_s
        self._mark, self._pace = (self.spent_s, self.work_s), 1.0

    @property
    def spent_s(self) -> float:
        return (time.monotonic() - self._started) * self._share

    @property
    def work_s(self) -> float:
        return time.process_time()

    def left_after(self, work_s: float) -> float:
        """The seconds that would be left once so much more work were done."""
        return self.seconds - self.spent_s - work_s * self._pace

    def rest(self) -> None:
        """Sleep until the work since the last rest is within the share."""
        if self._share < 1:
            due = self._rested + (time.process_time() - self._cpu_s) / (self._share * self._n_cores)
            time.sleep(max(0, due - time.monotonic()))
            self._rested, self._cpu_s = time.monotonic(), time.process_time()
        spent_s, work_s = self._mark
        if self.work_s - work_s > PACE_SPAN_S:
            self._pace = (self.spent_s - spent_s) / (self.work_s - work_s)
            self._mark = self.spent_s, self.work_s
