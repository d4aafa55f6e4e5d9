"""The ways in which a simulated burst may depart from a flat scene before a plain camera. All are off by default."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..errors import InputError

LARGEST_SHARE = 0.9  # a gain that could reach 0, or a curve that could lie flat, would have no inverse


@dataclass(frozen=True)
class Effects:
    """More keywords of `simulate`. Lengths are in input pixels.

    Attributes
    ----------
    parallax : float
        The most by which a near post moves against the rest of the scene, along each axis.
    moving_blur : float, or one for each frame
        How far the disc of `moving` travels within an exposure.
    lights : float
        The light of a few small lamps, in multiples of white.
    readout : float
        The time from the first line to the last, in exposures. The shake goes on meanwhile, and bends the picture.
    readout_axis : {0, 1}
        Whether the lines are rows or columns, for `readout`, `flicker` and `defocus`.
    defocus : float, one for each frame, or a pair for each frame
        The radius of the disc of blur. A pair is for the first line and the last; unlike signs put the focus between.
    flicker : float
        The share by which the light swings, in bands that lie elsewhere in each frame.
    balance : float
        The largest share by which a frame's gains of red and of blue differ from the first frame's.
    tone : float
        The contrast curve, which adds half of this share to the slope of the middle tones.
    demosaic : bool
        Whether the colours are interpolated from a Bayer mosaic.
    sharpen : float
        The amount of an unsharp mask.
    jpeg : int, optional
        The quality of the frames' compression, from 1 to 100.
    overlay : bool
        Whether a caption and black bars are burnt into every frame.
    brightness : float
        A factor on the photograph's light, and so on the truth's.
    photons : float
        How many a pixel counts at white. Their Poisson noise comes on top of `noise`.
    grain : float, or one for each channel
        The standard deviation of a Gaussian that correlates `noise` between pixels, and keeps its variance.
    channel_noise : float, or one for each channel
        A factor on `noise`.
    grey_noise : float
        The share of the variance of `noise` that all channels have in common.
    """

    parallax: float = 0.0
    moving_blur: float | Sequence[float] = 0.0
    lights: float = 0.0
    readout: float = 0.0
    readout_axis: int = 0
    defocus: Any = 0.0
    flicker: float = 0.0
    balance: float = 0.0
    tone: float = 0.0
    demosaic: bool = False
    sharpen: float = 0.0
    jpeg: int | None = None
    overlay: bool = False
    brightness: float = 1.0
    photons: float = 0.0
    grain: Any = 0.0
    channel_noise: Any = 1.0
    grey_noise: float = 0.0

    @property
    def has_coloured_noise(self) -> bool:
        return bool(np.any(self.grain) or np.any(np.not_equal(self.channel_noise, 1)) or self.grey_noise)

    def check(self, channels: int, *, mosaic: bool) -> None:
        """Raise `InputError` unless frames of this kind can have these effects."""
        amounts = dict.fromkeys(("parallax", "lights", "readout", "sharpen", "brightness", "photons"), np.inf)
        amounts["grey_noise"] = 1
        for name, most in (amounts | dict.fromkeys(("flicker", "balance", "tone"), LARGEST_SHARE)).items():
            value = getattr(self, name)
            if not (isinstance(value, Real) and np.isfinite(float(value)) and 0 <= float(value) <= most):
                raise InputError(
                    f"{name} must be a number from 0 {'up' if most == np.inf else f'to {most}'}, not {value!r}"
                )
        for name in ("grain", "channel_noise"):
            values = np.asarray(getattr(self, name))
            numbers = values.dtype.kind in "iuf" and values.shape in ((), (channels,))
            if not (numbers and np.isfinite(values).all() and values.min() >= 0):
                raise InputError(f"{name} must be a number from 0 up, or one for each channel, not {values.tolist()!r}")
        if self.readout_axis not in (0, 1):
            raise InputError(f"readout_axis must be 0 or 1, not {self.readout_axis!r}")
        if self.jpeg is not None and self.jpeg not in range(1, 101):
            raise InputError(f"jpeg must be a quality from 1 to 100, not {self.jpeg!r}")
        if mosaic and (self.tone or self.demosaic or self.sharpen or self.jpeg):
            raise InputError("tone, demosaic, sharpen and jpeg make processed frames, so they cannot go with cfa")
        if (channels != 3 and (self.balance or self.demosaic)) or (channels not in (1, 3) and self.jpeg):
            raise InputError(
                f"balance and demosaic need an RGB photo, and jpeg that or a grey one, not {channels} channel(s)"
            )

    def focus(self, frames: int) -> np.ndarray:
        """`defocus` as (frames, 2): at the first line and at the last."""
        radii = np.asarray(self.defocus, float)
        if radii.shape not in ((), (frames,), (frames, 2)) or not np.isfinite(radii).all():
            raise InputError(
                f"defocus must be a number, or one or two for each of the {frames} frames, not {self.defocus!r}"
            )
        return np.broadcast_to(radii[:, None] if radii.ndim == 1 else radii, (frames, 2))
