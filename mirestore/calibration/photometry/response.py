"""The camera's response. Blur is a sum only in linear light: the right reading fits better.

A response is a mixture of a few rising curves. The frames are read through each, and what a quick estimate of the
scene leaves unexplained is then linear in the mixture.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from ..._runtime.threads import parallel_map
from ...model.forward import ForwardModel
from ...model.response import Response, srgb_to_linear
from ...motion.luminance import Luminance
from ...solvers.blind._gradients import BLOCK
from ...solvers.blind.level import Level
from ...solvers.blind.problem import FreeParameters, Stage
from ...solvers.blind.pyramid import final_stage
from ..evidence import USUAL_GAIN, belief, held_out_gain
from .bracket import with_curve

VALUES = np.linspace(0, 1, 1025)
# The light of each value under sRGB, under no encoding, which also gives a contrast curve its toe, and two shoulders.
CURVES = np.array([srgb_to_linear(VALUES), VALUES, VALUES**4, VALUES**10])
LINEAR_GROWTH = 0.45  # of the noise with the value. Under sRGB photons give about 0, and in linear light 1.
CURVE_GAIN = 0.08  # at which half of a curve is taken
RESPONSE_BUDGET = 60_000  # latent pixels
USEFUL_REACH = 8  # latent pixels; longer kernels are compared at a coarser level, where noise matters less
# Aliasing and misalignment look smaller when frames are read as linear. A curve has to beat that reading too.
LINEAR_MARGIN = 0.4


def best_response(luminance: Luminance, model: ForwardModel, growth: float) -> Response:
    """The model's response, or the other encoding or a tone curve if that earns its place.

    Steady frames reveal no curve, but the blur within their pixels may still reveal the encoding. A wide bracket's
    gains hold under its own curve alone.
    """
    if model.encoding == "srgb" and not model.response.curve and growth > LINEAR_GROWTH:
        model = replace(model, response=replace(model.response, encoding="linear"))
    revealed, shallow = model.usual_extent > 1, luminance.burst.stored_type == np.uint8
    if model.is_bracket or (not revealed and (model.encoding == "linear" if shallow else model.scale == 1)):
        return model.response
    pixel = max(1.0, model.reach / model.scale / USEFUL_REACH)
    if model.reach <= model.scale and not shallow:
        pixel = final_stage(model).pixel
    responses = [replace(model.response, encoding=name, curve=()) for name in ("srgb", "linear")]
    responses += [
        with_curve(model.response, VALUES, 0.999 * curve + 0.001 * VALUES) for curve in CURVES[2:] if revealed
    ]
    stage = Stage(pixel, RESPONSE_BUDGET if revealed or not shallow else RESPONSE_BUDGET / 4)
    samples = np.array(
        parallel_map(
            lambda each: Level(luminance.through(each), model, stage, FreeParameters(), luminance).unexplained(),
            responses,
        )
    )
    if not revealed:
        srgb, linear = map(_relative_misfits, samples)
        return _encoding(model, responses, srgb, linear, LINEAR_MARGIN if shallow else USUAL_GAIN)
    misfits = _Misfits(samples)
    if misfits.count < BLOCK:
        return model.response

    held = np.arange(misfits.count) % 2 == 1
    srgb, linear = (misfits(mixture)[held] for mixture in np.eye(len(responses))[:2])

    def cost(roots: np.ndarray) -> float:
        return np.log(misfits(roots**2)[~held]).mean()

    start, tolerances = np.sqrt([2, 1, 1, 0.5]) / 2, {"xatol": 0.02, "fatol": 1e-3}
    mixture = minimize(cost, start, method="Nelder-Mead", options=tolerances).x ** 2
    gain = min(held_out_gain(plain, misfits(mixture)[held]) for plain in (srgb, linear))
    if share := belief(gain, CURVE_GAIN):
        return with_curve(model.response, VALUES, share * mixture @ CURVES / mixture.sum() + (1 - share) * CURVES[0])
    # Eight bits of linear light are rare, as they band.
    return _encoding(model, responses, srgb, linear, LINEAR_MARGIN * (1 + shallow))


def _encoding(
    model: ForwardModel, responses: list[Response], srgb: np.ndarray, linear: np.ndarray, margin: float
) -> Response:
    """The first or the second response, given the misfits under each. The model's own encoding has to be beaten."""
    if model.encoding == "linear":
        return responses[held_out_gain(linear, srgb) <= USUAL_GAIN]
    return responses[held_out_gain(srgb, linear) > margin]


def _blocks(samples: np.ndarray) -> np.ndarray:
    """(a, b, ..., n, n) patches as (a, b, rows of blocks, BLOCK, blocks across, BLOCK)."""
    across = samples.shape[-1] // BLOCK
    return samples[..., : across * BLOCK, : across * BLOCK].reshape(*samples.shape[:2], -1, BLOCK, across, BLOCK)


def _relative_misfits(samples: np.ndarray) -> np.ndarray:
    """All frames' misfit over their texture in small blocks, within which another encoding is about a factor."""
    misfit, texture = np.nansum(_blocks(samples).var(axis=(3, 5)), axis=1)
    return (misfit / (texture + 1e-30)).ravel()


class _Misfits:
    """For any mixture of the curves, the misfit in small blocks of high contrast, where a curve shows.

    It is measured in the frames' own values, so that no curve wins merely by shrinking the noise.
    """

    def __init__(self, samples: np.ndarray) -> None:
        """From (curves, residual or light, frames, patches, n, n) samples, which are NaN where unknown."""
        blocks = _blocks(samples)
        curves, across = len(blocks), blocks.shape[4]
        residuals, lights = blocks.transpose(1, 0, 2, 4, 3, 5).reshape(2, curves, -1, BLOCK**2)
        contrast = np.nan_to_num(lights[1].std(axis=1) + 0 * lights.sum(axis=(0, 2)))
        chosen = np.sort(np.argsort(-contrast, kind="stable")[: np.count_nonzero(contrast) // 3])
        chosen = chosen[:: 1 + len(chosen) * BLOCK**2 // (2 * RESPONSE_BUDGET)]
        self.count, self._patches = len(chosen), chosen // across**2
        residuals, lights = (each[:, chosen] for each in (residuals, lights))
        residuals -= residuals.mean(axis=2, keepdims=True)
        values = (lights[1] - residuals[1]).clip(0.02, 1)
        slopes = np.gradient(CURVES[:curves], VALUES, axis=1)[:, (values * (len(VALUES) - 1)).astype(int)]
        self._parts = np.stack(
            [residuals, lights - lights.mean(axis=2, keepdims=True), slopes], axis=1, dtype=np.float32
        )

    def __call__(self, mixture: np.ndarray) -> np.ndarray:
        residual, texture, slope = np.einsum("k,kpbn->pbn", mixture.astype(np.float32), self._parts)
        residual, texture = residual / slope, texture / slope
        pairs = (residual, residual), (residual, texture), (texture, texture)
        misfit, cross, energy = (np.einsum("bn,bn->b", *pair).astype(float) for pair in pairs)
        # Another curve gives a frame another gain, which shows as a residual in proportion to its texture.
        weights = 1 / (misfit + 1e-3 * energy + 1e-30)
        sums = [np.bincount(self._patches, weights * each)[self._patches] for each in (cross, energy)]
        slips = sums[0] / sums[1].clip(1e-30)
        return (misfit - 2 * slips * cross + slips**2 * energy).clip(0) + 1e-8
