"""The one rule that decides what is in the model.

A part, such as the shake, a frame's flow or a tone curve, is fitted to some of the evidence and judged on the rest. It
is taken if it predicts that rest better than the simpler model does: by a margin that matters, and not by chance.
"""

import numpy as np

LEAST_GAIN = 0.1  # in the log of the misfit. A part that is not there gains up to half of it, from the model's flaws.
STANDARD_ERRORS = 2.0


def gain(without: np.ndarray, with_it: np.ndarray) -> float:
    """How much a part surely lowers the log of the held-out misfit, which is given for each of some blocks.

    In the log every block has one vote, however bright or badly explained it is.
    """
    seen = (without > 0) & (with_it > 0)
    gains = np.log(without[seen] / with_it[seen])
    return float(gains.mean() - STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))) if len(gains) > 1 else 0.0


def earns_its_place(without: np.ndarray, with_it: np.ndarray, margin: float | None = None) -> bool:
    """Whether the `gain` is worth the part. One that flaws favour more or less than usual has its own `margin`."""
    return gain(without, with_it) > (margin or LEAST_GAIN)
