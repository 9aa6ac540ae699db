"""What `imrelm run` holds open: its standard input and output, and its model's file."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import Empty, Queue

from imrelm.cli.output import note
from imrelm.errors import InputError, for_commands
from imrelm.storage.atomic import keep_previous, previous_of, reserved
from imrelm.storage.file import read_model, write_model

_TICK = 0.2  # Seconds between looks at the clock while no line comes. Windows sees Ctrl-C then.
_READ_AHEAD = 16  # Lines. It bounds the memory that a quick sender can fill.
_SAVE_EVERY = 60.0  # Seconds of readings that a crash may cost. Fewer would wear the disk sooner.


class LiveFile:
    """Holds the `model` as it is now. Models are immutable, so an interruption finds it whole."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = self._saved = read_model(path)
        self._stamp, self._tried = _stamp(path), time.monotonic()

    def save(self) -> None:
        if self.model is self._saved or self.model.state is None:
            return
        self._tried = time.monotonic()
        self._check_not_replaced()
        # A run that only continues another leaves the copy from before the first of them.
        kinds = [entry["kind"] for entry in self._saved.log if entry["learnt"]]
        copied = kinds[-1:] == ["live"] and previous_of(self.path).exists()
        if self.model.network is not self._saved.network and not copied and self.path.exists():
            note(f"Kept the model as it was in {keep_previous(self.path)}.")
        try:
            write_model(self.model, self.path)
        finally:  # A signal may come just after the file has been replaced.
            self._stamp = _stamp(self.path)
        self._saved = self.model

    def try_to_save(self) -> str:
        """Save, or else return why that failed."""
        try:
            self.save()
        except (OSError, InputError) as error:
            note(f"Warning: Could not save {self.path}: {for_commands(error)}")
            return f"the model could not be saved: {for_commands(error)}"
        return ""

    def save_if_due(self) -> None:
        self._check_not_replaced()
        if time.monotonic() - self._tried >= _SAVE_EVERY:
            self.try_to_save()

    def _check_not_replaced(self) -> None:
        """Locks keep out imrelm's own writers, but not a user who copies a file over this one."""
        if self.model.state and _stamp(self.path) not in (None, self._stamp):
            raise InputError(
                f"Another program has replaced {self.path}, so this run has stopped rather than "
                "save over it. Start it again to use the new file."
            )


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # The next save will put it back, or say why it cannot.
        return None
    return status.st_size, status.st_mtime_ns


@contextmanager
def opened(path: Path) -> Iterator[LiveFile]:
    """Keep other writers out, and save at the end, however that comes."""
    with ExitStack() as stack:
        if read_model(path).state:
            waiting = f"Waiting for another command to finish with {path}."
            stack.enter_context(reserved(path, lambda: note(waiting)))
        else:
            note(f"{path} was saved only to predict, so it learns nothing and is not saved.")
        file = LiveFile(path)  # Read again, as it may have changed during the wait.
        stack.callback(file.save)
        try:
            yield file
        except (BrokenPipeError, KeyboardInterrupt, SystemExit) as stop:
            # Python flushes the output on exit, which would fail, or wait for a stalled reader.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
            if not isinstance(stop, BrokenPipeError):
                raise


def input_lines(most: int) -> Iterator[bytes]:
    """Yield the lines of standard input, cut after `most` bytes, and empty ones while it is idle.

    A thread reads them, as Windows cannot wait on a pipe with a timeout.
    """
    lines, descriptor = Queue[bytes | OSError | None](_READ_AHEAD), sys.stdin.fileno()

    def read() -> None:
        try:
            # Python aborts on exit if a thread is still waiting inside `sys.stdin` itself.
            with open(descriptor, "rb", closefd=False) as stream:
                while line := stream.readline(most + 1):
                    lines.put(line)
                    while line and not line.endswith(b"\n"):
                        line = stream.readline(most)
            lines.put(None)
        except OSError as error:
            lines.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            line = lines.get(timeout=_TICK)
        except Empty:
            line = b""
        if isinstance(line, OSError):
            raise line
        if line is None:
            return
        yield line
