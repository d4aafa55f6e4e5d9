"""What the command says on standard error: one plain line for each thing."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import RestorationWarning

STDERR = 2  # the file descriptor


def say(message: str) -> None:
    """Print one line, above the progress bar if there is one."""
    from tqdm import tqdm

    tqdm.write(f"mirestore: {' '.join(message.splitlines())}", file=sys.stderr)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each RestorationWarning as its message alone, with no source line."""
    with warnings.catch_warnings(action="always", category=RestorationWarning):
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if issubclass(category, RestorationWarning):
                say(f"warning: {message}")
            else:
                usual(message, category, *where, **more)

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
