"""What the command says: one plain line for each thing, on streams that cannot stop the work."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO, cast

from ..errors import RestorationWarning

STDERR = 2  # the file descriptor


class _Forgiving:
    """A text stream that escapes what it cannot encode, and falls silent once its reader has gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        try:
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
        except BrokenPipeError:
            with Path(os.devnull).open("w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)


@contextmanager
def forgiving_streams() -> Iterator[None]:
    """Let the work go on past a closed pipe, as after `| head`, and past a name that cannot be printed."""
    with Path(os.devnull).open("w") as nowhere:
        output, errors = (cast(TextIO, _Forgiving(stream or nowhere)) for stream in (sys.stdout, sys.stderr))
        with redirect_stdout(output), redirect_stderr(errors):
            yield


def say(message: str) -> None:
    """Print one line, above the progress bar if there is one."""
    from tqdm import tqdm

    tqdm.write(f"mirestore: {' '.join(message.splitlines())}", file=sys.stderr)


@contextmanager
def plain_warnings(*, once: bool = False) -> Iterator[None]:
    """Show each RestorationWarning as its message alone, with no source line; with `once`, no message twice."""
    said: set[str] = set()
    with warnings.catch_warnings(action="always", category=RestorationWarning):
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if not issubclass(category, RestorationWarning):
                usual(message, category, *where, **more)
            elif not (once and str(message) in said):
                said.add(str(message))
                say(f"warning: {message}")

        warnings.showwarning = show  # type: ignore[assignment]
        yield


@contextmanager
def quiet_decoders() -> Iterator[None]:
    """Hide what C libraries print about a damaged file, which InputError says better. Warnings wait until the end."""
    kept = os.dup(STDERR)
    try:
        with Path(os.devnull).open("w") as nowhere, warnings.catch_warnings(record=True) as held:
            os.dup2(nowhere.fileno(), STDERR)
            yield
    finally:
        os.dup2(kept, STDERR)
        os.close(kept)
    for warning in held:
        warnings.showwarning(warning.message, warning.category, warning.filename, warning.lineno)
