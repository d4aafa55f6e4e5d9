"""The factors of H that move pixels about, as gathers whose adjoints are scatters. Their tables are made once."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from ..model.imaging import Imaging
from ..operators.tiling import Tiling

SPLINE_TAPS = 3  # along each axis


class Tiles(nn.Module):
    """A `Tiling`: (..., rows, columns) to windowed (..., tiles, tile rows, tile columns).

    The tiling is of the image and a `margin` around it, in which the edge pixels are repeated.
    """

    pixels: Tensor
    windows: Tensor

    def __init__(self, tiling: Tiling, margin: int = 0) -> None:
        super().__init__()
        self.shape, self.tile_shape = tuple(side - 2 * margin for side in tiling.shape), tiling.tile_shape
        rows, columns = (
            (starts[:, None] - margin + np.arange(length)).clip(0, side - 1)
            for starts, length, side in zip(tiling.starts, self.tile_shape, self.shape, strict=True)
        )
        pixels = rows[:, None, :, None] * self.shape[1] + columns[None, :, None, :]
        _register(self, pixels=pixels.ravel().astype(np.int64), windows=tiling(np.ones((1, *tiling.shape), "f4"))[0])

    def forward(self, images: Tensor) -> Tensor:
        tiles = images.flatten(-2).gather(-1, _along(self.pixels, images, 2))
        return tiles.unflatten(-1, self.windows.shape).mul_(self.windows.to(images))

    def adjoint(self, tiles: Tensor) -> Tensor:
        images = tiles.new_zeros(*tiles.shape[:-3], self.shape[0] * self.shape[1])
        images.scatter_add_(-1, _along(self.pixels, tiles, 3), (tiles * self.windows.to(tiles)).flatten(-3))
        return images.unflatten(-1, self.shape)


class Sampling(nn.Module):
    """g M D T: spline coefficients (batch, channels, blurs, H, W) to samples (batch, frames, channels or 1, h, w).

    Each frame reads the light of its own blur. Still frames share one.
    """

    corners: Tensor
    weights: Tensor
    gains: Tensor

    def __init__(self, imaging: Imaging) -> None:
        super().__init__()
        sensors = [view.sensor for view in imaging.views]
        (height, width), colours = sensors[0].shape, sensors[0].colours
        self.light_shape = imaging.model.channels, len(imaging.blurs), height, width
        self.frames_shape = len(sensors), *imaging.model.size
        self.planes = imaging.model.channels if colours is None else 1

        blurs = np.zeros((len(sensors), 1, 1), np.int64)
        for number, members in enumerate(imaging.blurs.values()):
            blurs[members] = number
        layers = blurs if colours is None else blurs + len(imaging.blurs) * colours.astype(np.int64)
        (top, down), (left, across) = (
            _spline_taps(np.array([sensor.positions[axis] for sensor in sensors]), length)
            for axis, length in enumerate((height, width))
        )
        exposures = (sensor.gain * (1 if sensor.shading is None else sensor.shading) for sensor in sensors)
        gains = np.broadcast_arrays(np.ones((1, 1, 1)), *exposures)[1:]
        _register(
            self,
            corners=((layers * height + top) * width + left).ravel(),
            weights=np.array([down, across], np.float32).reshape(2, SPLINE_TAPS, -1),
            gains=np.array(gains, np.float32),
        )

    def forward(self, light: Tensor) -> Tensor:
        flat = light.reshape(len(light), self.planes, -1)
        corners, (down, across) = _along(self.corners, flat, 1), self.weights.to(light)
        samples = light.new_zeros(corners.shape)
        for row in range(SPLINE_TAPS):
            line = torch.zeros_like(samples)
            for moved, weight in zip(self._taps(flat, row), across, strict=True):
                line.addcmul_(moved.gather(-1, corners), weight)
            samples.addcmul_(line, down[row])
        return (samples.unflatten(-1, self.frames_shape).transpose(1, 2) * self.gains.to(light)).contiguous()

    def adjoint(self, samples: Tensor) -> Tensor:
        light = samples.new_zeros(len(samples), *self.light_shape)
        flat = light.view(len(light), self.planes, -1)
        corners, (down, across) = _along(self.corners, flat, 1), self.weights.to(light)
        samples = (samples * self.gains.to(light)).transpose(1, 2).flatten(2)
        for row in range(SPLINE_TAPS):
            line = samples * down[row]
            for moved, weight in zip(self._taps(flat, row), across, strict=True):
                moved.scatter_add_(-1, corners, line * weight)
        return light

    def _taps(self, flat: Tensor, row: int) -> Iterator[Tensor]:
        """Views of the light in which a sample's corner is the index of each tap in one of its rows."""
        return (flat[..., row * self.light_shape[-1] + column :] for column in range(SPLINE_TAPS))


def _spline_taps(positions: np.ndarray, length: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Along one axis, the first of each sample's three pixels, and their weights."""
    positions = positions.clip(0.5, length - 1.51)  # as `Warp` moves those at the border inward
    first = np.floor(positions - 0.5)
    offset = positions - first - 1
    return first.astype(np.int64), [(0.5 - offset) ** 2 / 2, 0.75 - offset**2, (0.5 + offset) ** 2 / 2]


def _along(indices: Tensor, values: Tensor, axes: int) -> Tensor:
    """The indices on the device of `values`, repeated over all but its last `axes`."""
    return indices.to(values.device).expand(*values.shape[:-axes], -1)


def _register(module: nn.Module, **tables: np.ndarray) -> None:
    """They move with the module, but stay out of checkpoints, which then suit any burst."""
    for name, table in tables.items():
        module.register_buffer(name, torch.from_numpy(table), persistent=False)
