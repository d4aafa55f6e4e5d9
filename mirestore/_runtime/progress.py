"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event
from tqdm import tqdm

Advance = Callable[[float], None]
COMPILING = "compiling kernels; this happens once, and takes under a minute"


class Progress:
    """Shares of the whole work, handed out to its stages."""

    def __init__(self, bar: tqdm) -> None:
        self._bar = bar

    def stage(self, name: str, share: float) -> Advance:
        """Show a stage's name. The result takes shares of the stage, which is `share` of the whole."""
        self._bar.set_description_str(name)
        return lambda done: self._bar.update(min(done * share, 1 - self._bar.n))


class _CompileNotice(event.Listener):
    def __init__(self, bar: tqdm) -> None:
        self._bar, self._due = bar, not bar.disable

    def on_start(self, _: event.Event) -> None:
        if self._due:
            self._due = False
            self._bar.write(COMPILING, sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def progress_bar(shown: bool | None) -> Iterator[Progress]:
    """A bar with the time left on standard error; by default only if that is a terminal."""
    layout = "{desc:<22}{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    hidden = None if shown is None else not shown
    with (
        tqdm(total=1.0, disable=hidden, bar_format=layout, leave=False, smoothing=0, miniters=0) as bar,
        event.install_listener("numba:compile", _CompileNotice(bar)),
    ):
        yield Progress(bar)
