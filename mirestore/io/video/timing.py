"""When the frames and the sound of a clip are played."""

from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

USUAL_RATE = 25  # frames a second where nothing states them, as in FFmpeg
STRAY_LENGTHS = 4  # a time fewer frames back than this is a stray, which must not delay all that follow


def fraction(ratio: Any) -> Fraction:
    """One of PyAV's ratios, which are of a type of its own."""
    return Fraction(ratio.numerator, ratio.denominator)


class Timing(NamedTuple):
    """When a frame appears and for how long, in ticks; the seconds in a tick; and the nominal frames a second."""

    start: int
    length: int
    tick: Fraction
    rate: Fraction

    @property
    def seconds(self) -> Fraction:
        """When the frame appears."""
        return self.start * self.tick

    def part(self, index: int, count: int) -> "Timing":
        """The timing of one of `count` equal parts, such as fields."""
        return Timing(count * self.start + index * self.length, self.length, self.tick / count, self.rate * count)


class Excerpt(NamedTuple):
    """A video, the numbers of the frames that are chosen, and how many it has in all."""

    path: Path
    numbers: range
    total: int


class Timeline:
    """Makes a stream's times rise. They may be missing, or start again where two recordings were joined."""

    def __init__(self) -> None:
        self._latest: int | None = None
        self._end = self._shift = 0

    def place(self, stamp: int | None, length: int) -> int:
        """The time of the next frame or packet, from the one that it bears."""
        time = self._end if stamp is None else stamp + self._shift
        if self._latest is not None and time < self._latest - STRAY_LENGTHS * length:
            self._shift += self._end - time
            time = self._end
        elif self._latest is not None:
            time = max(time, self._latest + 1)
        self._latest, self._end = time, time + max(length, 1)
        return time
