"""A progress bar on standard error."""

import datetime
import logging
import math
import sys
import time
from typing import Self

BAR_WIDTH = 30
SECONDS_BETWEEN_UPDATES = 0.1


class ProgressBar:
    """Counts items in batches. If `is_shown` is None, it shows when logging is at INFO or below."""

    def __init__(self, title: str, total: int, batch_size: int, is_shown: bool | None) -> None:
        if is_shown is None:
            is_shown = logging.getLogger("kiln").isEnabledFor(logging.INFO)
        self._title, self._total, self._batch_size = title, total, batch_size
        self._is_shown = is_shown and total > 0
        self._done = 0
        self._start = self._drawn = time.monotonic()

    def __enter__(self) -> Self:
        self._draw()
        return self

    def __exit__(self, *_: object) -> None:
        self._draw(end="\n")

    def advance(self, items: int) -> None:
        self._done += items
        if time.monotonic() - self._drawn >= SECONDS_BETWEEN_UPDATES:
            self._draw()

    def _draw(self, end: str = "") -> None:
        if not self._is_shown:
            return
        self._drawn = time.monotonic()
        share, elapsed = self._done / self._total, self._drawn - self._start
        done, total = (math.ceil(n / self._batch_size) for n in (self._done, self._total))
        bar = "#" * int(share * BAR_WIDTH)
        line = f"\r{self._title}: {share:4.0%}|{bar:{BAR_WIDTH}}| {done}/{total}"
        if share:
            spent, left = (datetime.timedelta(0, round(elapsed * n)) for n in (1, 1 / share - 1))
            line += f" [{spent}<{left}]"
        print(line, end=end, file=sys.stderr, flush=True)
