"""A few samples of each frame, kept in its model, so that the model of another burst is refused."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..burst import Burst
from ..errors import InputError
from .parameters import Parameters

Model = TypeVar("Model", bound=Parameters)

POINTS = 16  # along each side: too few to show the picture
TOLERANCE = 0.01  # of the range, on top of the noise; the same frames saved with fewer bits still match


def signed(model: Model, burst: Burst) -> Model:
    """The model with the signatures of these frames."""
    lines = [np.unique(((np.arange(POINTS) + 0.5) / POINTS * length).astype(int)) for length in model.size]
    points = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1).reshape(-1, 2)
    signatures = {index: np.column_stack([points, _values(burst, index, points)]) for index in model.used}
    known = {index: rows[np.isfinite(rows[:, 2])] for index, rows in signatures.items()}
    return model.with_frames(
        {i: replace(model.frames[i], signature=rows if len(rows) else None) for i, rows in known.items()}
    )


def check_signatures(model: Parameters, burst: Burst) -> None:
    """Raise `InputError` if a frame is not the one that the model was fitted to."""
    for index, frame in enumerate(model.frames):
        if frame.signature is not None:
            errors = np.abs(_values(burst, index, frame.signature[:, :2].astype(int)) - frame.signature[:, 2])
            allowed = 2 * frame.noise + TOLERANCE * (model.response.white - model.response.black)
            if np.sum(errors > allowed) > len(errors) / 8:
                raise InputError(
                    f"{burst.names[index]} is not the frame that the model was fitted to, or has other levels"
                )


def _values(burst: Burst, index: int, points: np.ndarray) -> np.ndarray:
    """The mean of the channels at some pixels, from black at 0 to white at 1; NaN where they are masked."""
    (black, white), valid = burst.levels, burst.valid[index]
    values = np.atleast_3d(burst[index])[*points.T].astype(float)
    if valid is not None:
        values[~valid[*points.T]] = np.nan
    return (values.mean(axis=1) - black) / (white - black)
