"""imrelm run"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from queue import Empty, Queue
from typing import Annotated

from typer import Option

from imrelm.cli import options
from imrelm.cli.output import note

_TICK = 0.2  # Seconds between looks at the clock while no line comes. Windows sees Ctrl-C then.
_READ_AHEAD = 16  # Lines. It bounds the memory that a quick sender can fill.


def run(
    model_file: options.ModelFile,
    coverage: Annotated[
        float, Option(metavar="0.9", help="The share of results that intervals should hold.")
    ] = 0.9,
    accept_unfamiliar: Annotated[
        bool, Option("--accept-unfamiliar", help="Learn results that look like faults too.")
    ] = False,
) -> None:
    """Answer JSON lines as they come, learn from results, and keep the model saved.

    Each line of standard input is an object of column names and values, and gets one line back.
    One with the target is a result, which is acknowledged once the model has been saved.
    """
    from imrelm.cli.run_file import LiveFile
    from imrelm.cli.run_lines import MOST_BYTES
    from imrelm.cli.run_replies import Server
    from imrelm.storage.atomic import reserved
    from imrelm.storage.file import read_model
    from imrelm.trust.conformal import check_share
    from imrelm.workflow.updating import Accept

    check_share(coverage, "--coverage")
    with ExitStack() as stack:
        if read_model(model_file).state:
            waiting = f"Waiting for another command to finish with {model_file}."
            stack.enter_context(reserved(model_file, lambda: note(waiting)))
        else:
            note(f"{model_file} was saved only to predict, so it learns nothing and is not saved.")
        file = LiveFile(model_file)  # Read again, as it may have changed during the wait.
        server = Server(file, coverage, Accept.of(False, accept_unfamiliar))
        note(f"Running {model_file}. Send one JSON object a line.")
        try:
            for line in _lines(MOST_BYTES):
                if line.strip():
                    print(server.reply(line), flush=True)
                file.save_if_due()
        except BrokenPipeError:
            _abandon_output()
        except (KeyboardInterrupt, SystemExit):
            _abandon_output()
            raise
        finally:
            server.finish()
            file.save()


def _abandon_output() -> None:
    """Python flushes it on exit, which would fail, or wait for a reader that has stalled."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _lines(most: int) -> Iterator[bytes]:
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
