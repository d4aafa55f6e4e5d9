"""Held-out frames and their forward model as tensors: all that the loss needs besides the image."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.signal import fftconvolve
from torch import Tensor
from torch.nn.functional import pad

from ..burst import Burst
from ..errors import InputError
from ..loss import HeldOutFrame, frames_of, split
from ..model.forward import ForwardModel
from ..model.imaging import Imaging
from ..operators.poses import CUBIC_REACH
from ..operators.sensor import block_centre
from ..operators.warp import SPLINE_REACH


class Targets(NamedTuple):
    """The held-out frames of a batch of bursts, each with the factors of its H.

    Every shape below follows the batch's axis. Frames are h × w. The light that their samples read is H × W: the
    image with `SPLINE_REACH` pixels around it.

    Attributes
    ----------
    values, clearance : (frames, channels or 1, h, w), (frames, h, w)
        As in `mirestore.loss.HeldOutFrame`.
    positions : (frames, 2, h, w)
        Where each sample lies in the light.
    colours : (channels or 1, h, w)
        The channel that each sample sees.
    gains : (frames, channels or 1, h, w)
        Each sample's gain, with the balance and the shading.
    offsets : (frames,)
    kernels : (frames or 1, cells, k, k)
        The shake in each cell of the filter flow, with the averaging of D. Frames that are all still share one.
    row_windows, column_windows : (cells, H), (cells, W)
        A cell's share of the light is their outer product.
    lens, lens_radius : (k, k), ()
        The model's kernel K, and its radius before it was padded to the batch's widest.
    response : (4,)
        Black, white and the ceiling, then 1 for sRGB or 0 for linear.
    curve : (2, knots)
        Values before and after the tone curve. The last knot is repeated up to the batch's longest.
    image_shape : (int, int, int)
        Channels, rows and columns of the images to score. It is a plain tuple, shared by the batch.
    """

    values: Tensor
    clearance: Tensor
    positions: Tensor
    colours: Tensor
    gains: Tensor
    offsets: Tensor
    kernels: Tensor
    row_windows: Tensor
    column_windows: Tensor
    lens: Tensor
    lens_radius: Tensor
    response: Tensor
    curve: Tensor
    image_shape: tuple[int, int, int]

    @classmethod
    def of(cls, model: ForwardModel, images: Any, held_out: Iterable[int], **reading: Any) -> "Targets":
        """A batch of one burst. The arguments are those of `mirestore.SelfSupervisedLoss`."""
        burst = frames_of(model, images, **reading)
        return targets_of(model, burst, split(model, held_out)[1])

    @classmethod
    def join(cls, batches: Sequence["Targets"]) -> "Targets":
        """One batch of several, whose frames are alike in number and shape. Their models may differ."""
        if len({(batch.values.shape[1:], batch.image_shape) for batch in batches}) != 1:
            raise InputError("the bursts of a batch must have one size, scale and number of held-out frames")
        frames, cells, width = np.max([batch.kernels.shape[1:4] for batch in batches], axis=0).tolist()
        lens_width = max(batch.lens.shape[-1] for batch in batches)
        knots = max(batch.curve.shape[-1] for batch in batches)

        def padded(batch: Targets) -> Targets:
            idle = cells - batch.kernels.shape[2]  # added cells, whose windows are zero
            return batch._replace(
                kernels=pad(_widened(batch.kernels, width), (0, 0, 0, 0, 0, idle)).expand(-1, frames, -1, -1, -1),
                row_windows=pad(batch.row_windows, (0, 0, 0, idle)),
                column_windows=pad(batch.column_windows, (0, 0, 0, idle)),
                lens=_widened(batch.lens, lens_width),
                curve=pad(batch.curve, (0, knots - batch.curve.shape[-1]), "replicate"),
            )

        fields = zip(*(padded(batch)[:-1] for batch in batches), strict=True)
        return cls._make([*map(torch.cat, fields), batches[0].image_shape])

    def to(self, device: torch.device | str) -> "Targets":
        """The same targets on a device."""
        return Targets._make([*(tensor.to(device) for tensor in self[:-1]), self.image_shape])


def targets_of(model: ForwardModel, burst: Burst, held_out: Sequence[int]) -> Targets:
    """`Targets.of` for arguments that are known to be right. The geometry is that of `Imaging`, so the losses agree."""
    imaging = Imaging(model, held_out)
    frames = [HeldOutFrame.of(model, burst, index) for index in held_out]
    tiling, response = imaging.cells.target, model.response
    rows, columns = map(_spread_windows, tiling.starts, tiling.windows, tiling.shape)
    mosaic, curve = imaging.views[0].sensor.colours, response.curve or (0, 1)
    fields = {
        "values": [frame.values for frame in frames],
        "clearance": [frame.clearance for frame in frames],
        "positions": [view.sensor.positions for view in imaging.views],
        "gains": [np.broadcast_to(view.sensor.exposure, frames[0].values.shape) for view in imaging.views],
        "offsets": [model.frames[index].offset for index in held_out],
        "kernels": _cell_kernels(model, held_out, imaging.cells.centres - SPLINE_REACH),
        "row_windows": np.repeat(rows, len(columns), axis=0),
        "column_windows": np.tile(columns, (len(rows), 1)),
        "lens": model.lens,
        "lens_radius": max(model.lens.shape) // 2,
        "response": (response.black, response.white, response.ceiling, response.encoding == "srgb"),
        "curve": (np.linspace(0, 1, len(curve)), curve),
    }
    tensors = {name: torch.from_numpy(np.array([value], np.float32)) for name, value in fields.items()}
    tensors["lens"] = _widened(tensors["lens"], max(model.lens.shape))
    colours = np.indices(frames[0].values.shape)[0] if mosaic is None else mosaic[None]
    return Targets(
        **tensors,
        colours=torch.tensor(colours[None], dtype=torch.int64),
        image_shape=(model.channels, *model.output_size),
    )


def _cell_kernels(model: ForwardModel, frames: Sequence[int], centres: np.ndarray) -> np.ndarray:
    shakes, jacobians = [model.frames[index].shake for index in frames], model.jacobians(centres)
    block = block_centre(model.scale)[0]
    if all(shake.still for shake in shakes):
        return np.tile(block, (1, len(centres), 1, 1))
    radius = int(np.ceil(max(shake.reach(jacobians) for shake in shakes))) + CUBIC_REACH
    kernels = [model.shake_kernels(index, centres, radius) for index in frames]
    return fftconvolve(kernels, block[None, None])


def _spread_windows(starts: np.ndarray, windows: np.ndarray, length: int) -> np.ndarray:
    """Each cell's window along the whole of one axis."""
    pixels = np.arange(length)
    return np.array(
        [
            np.interp(pixels - start, np.arange(len(window)), window, 0, 0)
            for start, window in zip(starts, windows, strict=True)
        ]
    )


def _widened(kernels: Tensor, width: int) -> Tensor:
    """Odd-sized kernels in the middle of squares of zeros."""
    down, across = ((width - side) // 2 for side in kernels.shape[-2:])
    return pad(kernels, (across, across, down, down))
