"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from mirestore.errors import InputError


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds, and is removed if not, Ctrl-C included.

    The temporary file lies beside `path`, so that renaming is atomic. It has the same suffix, for writers that go by
    it, and is hidden, so that one left by a killed process is never read as a frame.

    Parameters
    ----------
    path : path

    Raises
    ------
    InputError
        If the file cannot be written there.
    """
    path = Path(path)
    temporary = _reserve(path)
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise InputError now, before long work, if `whole_file` could not start on `path`."""
    _reserve(Path(path)).unlink()


def _reserve(path: Path) -> Path:
    """Create an empty temporary file beside `path`."""
    temporary = path.parent / f".partial-{uuid4().hex}{path.suffix}"
    try:
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not a regular file'}")
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return temporary
