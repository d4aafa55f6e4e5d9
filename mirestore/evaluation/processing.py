"""From a simulated frame's light to its values: the sensor, and what a camera then does to the picture."""

from io import BytesIO

import cv2
import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.transform import downscale_local_mean

from .._input.mosaic import parse_pattern, tile_pattern
from ..model.frame import CoarseMap
from ..model.parameters import Parameters
from ..model.response import channels_first, channels_last
from .effects import Effects
from .noise import Noise

CURVE_KNOTS = 33
SHARPENING_WIDTH = 1.0  # input pixels: the standard deviation of the unsharp mask, as in phones
BAR_HEIGHT = 0.06  # of the picture's
CAPTION = "REC 12:34:56"
CAPTION_WIDTH, CAPTION_START = 0.55, (0.86, 0.06)  # shares of the picture's sides


def contrast_curve(strength: float) -> tuple[float, ...]:
    """A `Response.curve` with a toe and a shoulder: this share of the way to the smooth step."""
    values = np.linspace(0, 1, CURVE_KNOTS)
    return tuple((values + strength * (values**2 * (3 - 2 * values) - values)).tolist()) if strength else ()


def record(
    light: np.ndarray, model: Parameters, noise: Noise, effects: Effects, random: np.random.Generator
) -> np.ndarray:
    """The frame's (channels or 1, h, w) values. Linear data keeps its noise below black, as RAW files do."""
    cfa = parse_pattern("RGGB", model.size) if effects.demosaic else model.cfa

    def sampled(planes: np.ndarray) -> np.ndarray:
        return planes if cfa is None else np.take_along_axis(planes, tile_pattern(cfa, model.size)[None], axis=0)

    noisy = noise(light, sampled, random)
    values = model.response.to_values(_demosaicked(noisy[0]) if effects.demosaic else noisy)
    if effects.sharpen:
        values = values.clip(None, 1)
        values += effects.sharpen * (values - ndimage.gaussian_filter(values, SHARPENING_WIDTH, axes=(1, 2)))
    values = values.clip(0 if model.encoding == "srgb" else None, 1)
    if effects.overlay:
        values = captioned(values, model)
    return (values if effects.jpeg is None else _compressed(values, int(effects.jpeg))).astype(np.float32)


def captioned(values: np.ndarray, model: Parameters) -> np.ndarray:
    """A frame or the truth, with white letters and black bars."""
    letters, bars = _overlay(model, model.output_size[0] // values.shape[1])
    return (values + letters * (1 - values)) * (1 - bars)


def overlay_map(model: Parameters) -> CoarseMap:
    """The model's `overlay`: every pixel that `captioned` touches."""
    return CoarseMap(np.asarray(_overlay(model, model.scale).any(axis=0), np.float32), 1)


def _overlay(model: Parameters, pixel: int) -> np.ndarray:
    """The share that the letters, and the bars, have in pixels that are `pixel` output pixels wide."""
    rows, columns = model.output_size
    letters, bars = layers = np.zeros((2, rows, columns), np.uint8)
    font, start = cv2.FONT_HERSHEY_SIMPLEX, (round(CAPTION_START[1] * columns), round(CAPTION_START[0] * rows))
    magnification = CAPTION_WIDTH * columns / cv2.getTextSize(CAPTION, font, 1, 1)[0][0]
    cv2.putText(letters, CAPTION, start, font, magnification, 255, max(1, round(2 * magnification)), cv2.LINE_AA)
    height = model.scale * int(np.ceil(BAR_HEIGHT * model.size[0]))
    bars[:height] = bars[-height:] = 255
    return downscale_local_mean(layers / np.float32(255), (1, pixel, pixel))


def _demosaicked(mosaic: np.ndarray) -> np.ndarray:
    top = np.iinfo(np.uint16).max
    counts = np.rint(top * mosaic.clip(0, 1)).astype(np.uint16)
    return channels_first(cv2.cvtColor(counts, cv2.COLOR_BayerRGGB2RGB_EA)) / top


def _compressed(values: np.ndarray, quality: int) -> np.ndarray:
    """Through a JPEG file, which also halves the resolution of the colours."""
    file, pixels = BytesIO(), np.rint(255 * values.clip(0, 1)).astype(np.uint8)
    Image.fromarray(channels_last(pixels, 2 if len(pixels) == 1 else 3)).save(file, "JPEG", quality=quality)
    with Image.open(file) as picture:
        return channels_first(np.asarray(picture)) / 255
