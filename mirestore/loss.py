"""The self-supervised loss of Bhat et al.: how well an image predicts the frames that its maker never saw.

ℓ(x) = mean over the held-out frames l of | v_l ⊙ (y_l − H_l x) |
"""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import cv2
import numpy as np
from scipy.sparse.linalg import LinearOperator

from ._input import checks
from .burst import Burst, as_burst
from .errors import InputError
from .io import load
from .model.forward import ForwardModel
from .model.recording import Recording
from .model.response import channels_first, channels_last
from .model.signature import check_signatures
from .operators.warp import SPLINE_REACH

Norm = Literal["l1", "l2"]
POWERS = {"l1": 1, "l2": 2}
HELD_OUT_SHARE = 1 / 3  # enough frames to meet several sub-pixel phases, while the method keeps most of the burst


@dataclass(frozen=True, eq=False)
class HeldOutFrame:
    """What a prediction of one frame is compared with.

    Attributes
    ----------
    values : (channels or 1, h, w) float32 ndarray
        The samples y, in the frame's own encoding.
    clearance : (h, w) float32 ndarray
        The radius of the widest lens through which a sample sees only scene that the image shows, in output pixels:
        none beyond its borders, or behind the overlay. It is negative where the sample is not valid.
    """

    values: np.ndarray
    clearance: np.ndarray

    @classmethod
    def of(cls, model: ForwardModel, burst: Burst, index: int) -> "HeldOutFrame":
        """Frame `index` of a burst that `model` describes."""
        frame, size = model.frames[index], np.array(model.output_size)
        corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * size
        footprint = SPLINE_REACH + np.abs(model.jacobians(corners) @ frame.shake.poses.T).max(axis=(0, 2))
        rows, columns = frame.positions(np.eye(3), model.size, model.to_output())
        clearance = np.minimum(
            np.minimum(rows, size[0] - 1 - rows) - footprint[0],
            np.minimum(columns, size[1] - 1 - columns) - footprint[1],
        ).astype(np.float32)
        if model.overlay is not None:
            np.minimum(clearance, _distance_from_overlay(model, rows, columns) - footprint.max(), out=clearance)
        for valid in (model.validity(index), burst.valid[index]):
            if valid is not None:
                clearance[~valid] = -1
        return cls(channels_first(burst.samples(index)), clearance)


class SelfSupervisedLoss:
    """Scores an image, with no ground truth, by how well it predicts held-out frames.

    Parameters
    ----------
    model : ForwardModel
        Of all the frames.
    images : Burst, arrays or paths
        The frames that the model was fitted to.
    held_out : sequence of int, optional
        The frames to score against. By default a random third. The reference is never among them.
    norm : {"l1", "l2"}
        The mean absolute error, or the mean squared one.
    seed : int
        Chooses the default split.
    valid, levels : optional
        As they were given to `fit`. The colour filter is the model's.

    Attributes
    ----------
    inputs : Burst
        A copy of the other frames, with the reference first. Give a method these and nothing else.
    input_frames, held_out : tuple of int
        Where the frames of each part stand in `images`.
    scored : list of (h, w) bool ndarray
        For each held-out frame, the samples that count: the valid ones that see only scene that the image shows.

    Raises
    ------
    InputError
        If the frames are not the model's, or the split leaves nothing to score.
    """

    def __init__(
        self,
        model: ForwardModel,
        images: Any,
        held_out: Iterable[int] | None = None,
        *,
        norm: Norm = "l1",
        seed: int = 0,
        valid: Any = None,
        levels: Any = None,
    ) -> None:
        self.model, self._power = model, power_of(norm)
        burst = frames_of(model, images, valid=valid, levels=levels)
        self.input_frames, self.held_out = split(model, held_out, seed)
        # A view of a stacked array would keep the whole stack, held-out frames included, within reach.
        self.inputs = deepcopy(burst.select(self.input_frames))

        frames = [HeldOutFrame.of(model, burst, index) for index in self.held_out]
        self._values = np.array([frame.values for frame in frames])
        self.scored = [frame.clearance >= max(model.lens.shape) // 2 for frame in frames]
        self._count = len(self._values[0]) * sum(int(scored.sum()) for scored in self.scored)
        if not self._count:
            raise InputError(
                f"nothing to score in the held-out frames {list(self.held_out)}: "
                "every sample is masked, or sees scene outside the image"
            )
        self._recording = Recording(model, self.held_out)

    def __call__(self, image: np.ndarray) -> float:
        """The mean error of the scored samples, for an image in the space of `restore`'s result."""
        return float((np.abs(self.residuals(image)) ** self._power).sum(dtype=np.float64) / self._count)

    def gradient(self, image: np.ndarray) -> np.ndarray:
        """The derivative of the loss by each value of `image`, in its shape. It is float64 if the image is."""
        light = self.model.response.to_light(self._planes(image))
        predictions = self._predict(light)
        residuals = self._residuals(predictions)
        by_samples = np.sign(residuals) if self._power == 1 else 2 * residuals
        return self._jacobian(light, predictions).rmatvec(by_samples.ravel()).reshape(np.shape(image)) / self._count

    def residuals(self, image: np.ndarray) -> np.ndarray:
        """The predictions less the held-out frames, as (frames, channels or 1, h, w); 0 where a sample is no error."""
        return self._residuals(self._predict(self.model.response.to_light(self._planes(image))))

    def linearised(self, image: np.ndarray) -> LinearOperator:
        """The derivative of the scored predictions, raveled as `residuals` are, by the raveled image, at `image`."""
        light = self.model.response.to_light(self._planes(image))
        return self._jacobian(light, self._predict(light))

    def _jacobian(self, light: np.ndarray, predictions: np.ndarray) -> LinearOperator:
        slope_in = self.model.response.slope(light)
        slope_out = self.model.response.slope(predictions) * np.array(self.scored)[:, None]

        def forward(change: np.ndarray) -> np.ndarray:
            return slope_out * self._recording(channels_first(change.reshape(*light.shape[1:], -1)) / slope_in)

        def adjoint(samples: np.ndarray) -> np.ndarray:
            by_light = self._recording.adjoint(slope_out * samples.reshape(slope_out.shape))
            return channels_last(by_light / slope_in, 3)

        return LinearOperator((predictions.size, light.size), forward, adjoint, dtype=light.dtype)

    def _planes(self, image: np.ndarray) -> np.ndarray:
        image = checks.image(image, "the image")
        (rows, columns), channels = self.model.output_size, self.model.channels
        if image.dtype.kind != "f" or np.atleast_3d(image).shape != (rows, columns, channels):
            raise InputError(
                f"the image is {image.dtype} of shape {image.shape}, "
                f"but the loss takes floats of {rows}×{columns} with {channels} channel(s)"
            )
        if not np.isfinite(image).all():
            raise InputError("the image has NaN or infinite values")
        return channels_first(image.astype(np.float64 if image.dtype == np.float64 else np.float32, copy=False))

    def _predict(self, light: np.ndarray) -> np.ndarray:
        """The light of each held-out frame."""
        return self._recording(light) + self._recording.offsets

    def _residuals(self, predictions: np.ndarray) -> np.ndarray:
        """v ⊙ (H x − y) in the frames' encoding. A clipped sample is met by any light at least as bright."""
        response = self.model.response
        residuals = response.to_values(predictions) - self._values
        return residuals * (np.array(self.scored)[:, None] & ((self._values < response.ceiling) | (residuals < 0)))


def power_of(norm: Norm) -> int:
    """The exponent of a norm's error."""
    if norm not in tuple(POWERS):
        raise InputError(f'norm must be "l1" or "l2", not {norm!r}')
    return POWERS[norm]


def check_model(model: Any) -> None:
    """Raise `InputError` unless it is a model."""
    if not isinstance(model, ForwardModel):
        raise InputError(f"model must be the ForwardModel that fit returns, not {type(model).__name__}")


def frames_of(model: ForwardModel, images: Any, **reading: Any) -> Burst:
    """The burst that `model` describes. Plain 2-D frames take the model's colour filter."""
    check_model(model)
    burst = load(images, **reading)
    if burst.cfa is None and model.cfa is not None and burst[0].ndim == 2:
        burst = as_burst(burst, cfa=model.cfa)
    model.check(burst)
    check_signatures(model, burst)
    return burst


def split(
    model: ForwardModel, held_out: Iterable[int] | None = None, seed: int | np.random.Generator = 0
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The frames that a method sees, with the reference first, and those that are held out.

    Parameters
    ----------
    model : ForwardModel
    held_out : sequence of int, optional
        Checked if given, and otherwise drawn from the frames that the model uses.
    seed : int or Generator
    """
    if model.reference is None:
        raise InputError("the model was selected without its reference frame, which a method needs for its grid")
    if held_out is None:
        candidates = [index for index in model.used if index != model.reference]
        if not candidates:
            raise InputError("there is no frame to hold out: the loss needs a usable one besides the reference")
        count = max(1, round(HELD_OUT_SHARE * len(model.used)))
        held = sorted(np.random.default_rng(seed).choice(candidates, count, replace=False).tolist())
    else:
        held = _checked(held_out, model)
    others = (index for index in range(len(model)) if index != model.reference and index not in held)
    return (model.reference, *others), tuple(held)


def _checked(held_out: Iterable[int], model: ForwardModel) -> list[int]:
    given = list(held_out) if isinstance(held_out, Iterable) else []
    if not given or not all(isinstance(index, Integral) and not isinstance(index, bool) for index in given):
        raise InputError(f"held_out must list the indices of one or more frames, not {held_out!r}")
    held: list[int] = []
    for index in given:
        if not -len(model) <= index < len(model):
            raise InputError(f"cannot hold out frame {index}: there are {len(model)} frames")
        index = int(index) % len(model)
        if index == model.reference:
            raise InputError(f"cannot hold out frame {index}: it is the reference, which gives the image its grid")
        if not model.frames[index].used:
            raise InputError(f"cannot hold out frame {index}: the model left it out")
        if index in held:
            raise InputError(f"held_out names frame {index} twice")
        held.append(index)
    return held


def _distance_from_overlay(model: ForwardModel, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """At least how far some output positions are from where the image shows the overlay, in output pixels."""
    clear = ~model.covered(*model.whole)
    steps = cv2.distanceTransform(clear.astype(np.uint8), cv2.DIST_C, 3).clip(max=max(model.size))
    pixels = ((np.array([rows, columns]) + 0.5) // model.scale).astype(int)
    return model.scale * (steps.take(np.ravel_multi_index(tuple(pixels), model.size, "clip")) - 1)
