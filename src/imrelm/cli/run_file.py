"""The model of `imrelm run`, and the file that it is kept in."""

import time
from pathlib import Path

from imrelm.cli.output import note
from imrelm.errors import InputError, for_commands
from imrelm.storage.file import read_model, write_model
from imrelm.storage.previous import keep_previous, previous_of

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
        if self.model.network is not self._saved.network and self._needs_copy():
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

    def _needs_copy(self) -> bool:
        """A run that only continues another leaves the copy from before the first of them."""
        kinds = [entry["kind"] for entry in self._saved.log if entry["learnt"]]
        kept = kinds[-1:] == ["live"] and previous_of(self.path).exists()
        return not kept and self.path.exists()


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # The next save will put it back, or say why it cannot.
        return None
    return status.st_size, status.st_mtime_ns
