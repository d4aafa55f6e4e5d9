"""A child process that runs one call at a time, so that a call that crashes or exhausts the memory ends only itself.

Multiprocessing would run the main script again in the child, and leave the child running if the parent is killed.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, Any, TypeVar

Value = TypeVar("Value")


class WorkerDiedError(Exception):
    """The child ended during a call. The next call starts another."""


class Worker:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """What `function` returns in the child. It must not raise."""
        self._process = process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # what decoders print of a damaged file, InputError says better
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert process.stdin and process.stdout
        try:
            _send((function, arguments), process.stdin)
            return pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            status = process.wait()
            self.close()
            ending = f"exited with status {status}" if status >= 0 else f"was ended ({signal.strsignal(-status)})"
            raise WorkerDiedError(f"its process {ending}, as by a crash or a lack of memory") from error

    def close(self) -> None:
        """End the child, and any call that it is in."""
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.terminate()


def serve() -> None:
    """The child's loop."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which decides
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    calls: SimpleQueue[tuple[Callable[..., Any], tuple[Any, ...]]] = SimpleQueue()

    def listen() -> None:
        try:
            with os.fdopen(os.dup(sys.stdin.fileno()), "rb") as questions:
                while True:
                    calls.put(pickle.load(questions))
        finally:  # the parent has gone
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, arguments = calls.get()
        _send(function(*arguments), answers)


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
