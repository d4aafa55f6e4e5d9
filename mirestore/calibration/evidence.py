"""The one rule by which a part, such as the shake, flow, shading or a tone curve, joins the model.

The part is fitted to some of the evidence and judged on the rest. It then counts in proportion to how much better it
predicts that rest, so a result does not jump with a slight change of its frames.
"""

import numpy as np

USUAL_GAIN = 0.1  # in the log of the misfit. A part that is not there gains up to half of it, from the model's flaws.


def held_out_gain(without: np.ndarray, with_it: np.ndarray) -> float:
    """How much a part lowers the log of the held-out misfit of some blocks, less two standard errors.

    In the log every block has one vote, however bright or badly explained it is.
    """
    seen = (without > 0) & (with_it > 0)
    gains = np.log(without[seen] / with_it[seen])
    return float(gains.mean() - 2 * gains.std() / np.sqrt(len(gains))) if len(gains) > 1 else 0.0


def belief(gain: float, half: float = USUAL_GAIN) -> float:
    """The share of a part that is taken: a half at a gain of `half`, none under half of that, all from 1.5 times."""
    return float(np.clip(gain / half - 0.5, 0, 1))
