"""Frames that are copies of each other. They share their noise, so they count once."""

import numpy as np

from ...burst import Burst


def copied_frames(burst: Burst, reference: int | None) -> set[int]:
    """The frames that repeat the reference, or else an earlier frame, in their values and their mask."""
    originals: dict[bytes, list[int]] = {}
    copies = set()
    for index in sorted(range(len(burst)), key=lambda index: index != reference):
        alike = originals.setdefault(burst[index][:: 1 + burst.size[0] // 16].tobytes(), [])
        if any(_same(burst, index, other) for other in alike):
            copies.add(index)
        else:
            alike.append(index)
    return copies


def _same(burst: Burst, first: int, second: int) -> bool:
    ours, theirs = (np.asarray(True if mask is None else mask) for mask in (burst.valid[first], burst.valid[second]))
    return np.array_equal(ours, theirs) and np.array_equal(burst[first], burst[second], equal_nan=True)
