"""Files that appear whole or not at all."""

import os
import shutil
import signal
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from mirestore.errors import InputError

# By default these end the process at once, with no exception to clean up after. Windows has only the first.
ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds, and is removed if not, Ctrl-C included.

    In the main thread it is removed on SIGTERM too. A file that is replaced keeps its permissions and its owners.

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
    with _reserved(path) as temporary:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        _put_in_place(temporary, path)


@contextmanager
def whole_files(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder whose files move to `folder` if the block succeeds. Only then is `folder` made."""
    nearest = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    staging = nearest / f".partial-{uuid4().hex}"
    with _cleaning_up(partial(shutil.rmtree, staging), folder):
        staging.mkdir(0o700)
        try:
            yield staging
        except InputError as error:  # the user knows nothing of the hidden folder
            raise InputError(str(error).replace(str(staging), str(folder))) from error
        for file in sorted(staging.iterdir()):
            folder.mkdir(parents=True, exist_ok=True)
            _put_in_place(file, folder / file.name)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise InputError now, before long work, if `whole_file` could not start on `path`."""
    with _reserved(Path(path)):
        pass


@contextmanager
def _reserved(path: Path) -> Iterator[Path]:
    """An empty temporary file beside `path`, for the length of the block."""
    temporary = path.parent / f".partial-{uuid4().hex}{path.suffix}"
    with _cleaning_up(temporary.unlink, path):
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            raise InputError(f"cannot write {path}: it is {'a folder' if path.is_dir() else 'not a regular file'}")
        # The new content of a private file is private from its first byte.
        temporary.touch(0o600 if path.exists() else 0o666, exist_ok=False)
        yield temporary


@contextmanager
def _cleaning_up(remove: Callable[[], None], path: Path) -> Iterator[None]:
    """Call `remove` however the block ends. An error of the system is blamed on `path`."""

    def clean_up() -> None:
        with suppress(OSError):
            remove()

    with _before_ending_signals(clean_up):
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror or error}") from error
        finally:
            clean_up()


def _put_in_place(temporary: Path, path: Path) -> None:
    if path.exists():
        _inherit(temporary, path.stat())
    temporary.replace(path)


def _inherit(temporary: Path, old: os.stat_result) -> None:
    # Only root may give a file away, and some file systems have neither owners nor modes.
    for owner in (-1, old.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(temporary, owner, old.st_gid)
    with suppress(OSError):
        temporary.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def _before_ending_signals(clean_up: Callable[[], None]) -> Iterator[None]:
    """Signals that the program handles or ignores itself are left alone."""

    def clean_up_and_end(number: int, _: object) -> None:
        clean_up()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    may_handle = threading.current_thread() is threading.main_thread()
    taken = [number for number in ENDING_SIGNALS if may_handle and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, clean_up_and_end)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
