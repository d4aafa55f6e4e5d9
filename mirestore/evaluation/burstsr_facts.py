"""The black level and the exposure of a BurstSR picture, from a pickle that is never allowed to run code."""

import pickle
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..io.formats import blaming


class Facts(NamedTuple):
    """A picture's black level for each colour, and its exposure time × ISO / f-number²."""

    black: np.ndarray
    exposure: float


def read_facts(path: Path) -> Facts:
    """What a `meta_info.pkl` says."""
    with blaming(path), path.open("rb") as file:
        content = _PlainData(file).load()
        # The phone's tags are called "Image FNumber" and so on, and the Canon's "EXIF FNumber".
        tags = {name.partition(" ")[2]: tag for name, tag in content["exif_data"].items()}
        time, iso, f_number = (_number(tags[name]) for name in ("ExposureTime", "ISOSpeedRatings", "FNumber"))
        if min(time, iso, f_number) <= 0:
            raise ValueError("its exposure is not positive")
        return Facts(np.array(content["black_level"], np.float32), time * iso / f_number**2)


class _PlainData(pickle.Unpickler):
    """Reads numbers, text, lists and dictionaries. It imports nothing, so a file cannot run code."""

    def find_class(self, module: str, name: str) -> type:
        return _StandIn


class _StandIn(dict):
    """Takes the place of any other object, and only keeps what that would have been made from."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _number(tag: _StandIn) -> float:
    """The first value of an EXIF tag. A ratio is pickled as its two terms, or as text such as "1/50"."""
    value = tag.state["values"][0]
    return float(Fraction(*value.arguments) if isinstance(value, _StandIn) else value)
