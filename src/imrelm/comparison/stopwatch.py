"""Times the training of a model apart from the encoding and the predicting around it."""

import time


class Stopwatch:
    """Adds up the wall time spent inside its `with` blocks."""

    seconds = 0.0

    def __enter__(self) -> None:
        self.seconds -= time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter()
