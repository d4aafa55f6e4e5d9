"""Light above white: how much of it a result holds, and how it is brought into a picture for viewing."""

from typing import Any

import cv2
import numpy as np

from mirestore.io.metadata.colour import rolled_off
from mirestore.model.response import MID_GREY, linear_to_srgb, srgb_to_linear

# Times white, in linear light. Sharpening overshoots less than these: over 3 × 3 pixels, and in a single one.
BRIGHT_AREA, BRIGHT_POINT = 1.2, 3.0
# Editors know a sensor's clipping by the white level, and without that they show it magenta. So RAW needs more cause.
BRIGHT_RAW_AREA = 1.5
OVERSHOOT = 1.25
FUSED_PIXELS = 4_000_000  # gains are found at no larger a size, which bounds the memory
STOPS_APART = 2  # at most, between the exposures that are fused
SHADOWS = 0.25  # the quantile that the brightest of them may lift to mid-grey
WELL_EXPOSED, LEAST_LIFT = (0.02, 0.9), 1.5
DARKEST = 1e-6


def headroom(light: np.ndarray, facts: dict[str, Any]) -> float:
    """The light at which a result is to be clipped: 1, unless it holds more than overshoot, as a bracket's does."""
    channels = np.atleast_3d(light)
    brightest = channels.max(axis=2)
    peak = float(brightest.max())
    if "white_balance" not in facts:
        return peak if peak > BRIGHT_POINT or _over_an_area(brightest) > BRIGHT_AREA else 1.0
    if _over_an_area(brightest) <= BRIGHT_RAW_AREA:
        return 1.0
    # Camera colours are equal at the top only where even the darkest frame is clipped, and that has to be white.
    clipped = _over_an_area(channels.min(axis=2))
    return clipped if peak < OVERSHOOT * clipped else peak


def exposure_ratio(frame: np.ndarray, light: np.ndarray) -> float:
    """How much brighter a frame's light is than a result's, or 1. Quantiles are compared, which needs no alignment."""
    theirs, ours = (np.quantile(each, np.linspace(0.05, 0.95, 19)) for each in (frame, light))
    usable = (theirs > WELL_EXPOSED[0]) & (theirs < WELL_EXPOSED[1])
    ratio = float(np.median(theirs[usable] / ours[usable].clip(DARKEST))) if usable.any() else 1.0
    return ratio if ratio > LEAST_LIFT else 1.0


def tone_gains(brightest: np.ndarray, peak: float, lift: float) -> np.ndarray:
    """The gain for each pixel that brings its brightest channel within white, and keeps local contrast.

    It is the exposure fusion of Mertens, Kautz and Van Reeth (2007), on exposures from one that holds `peak` to one
    that is at most `lift` times the result's own.
    """
    shrink = min(1.0, np.sqrt(FUSED_PIXELS / brightest.size))
    size = [max(1, round(shrink * length)) for length in brightest.shape[::-1]]
    small = cv2.resize(brightest, size, interpolation=cv2.INTER_AREA).clip(DARKEST, peak)
    lift = float(np.clip(MID_GREY / np.quantile(small, SHADOWS), 1, lift))
    if peak * lift == 1:
        return np.ones_like(brightest)
    gains = np.geomspace(1 / peak, lift, 2 + int(np.log2(peak * lift) / STOPS_APART), dtype=np.float32)
    exposures = [255 * linear_to_srgb((gain * small).clip(0, 1)) for gain in gains]
    fused = cv2.createMergeMertens(contrast_weight=0, saturation_weight=0, exposure_weight=1).process(exposures)
    found = cv2.resize((srgb_to_linear(fused) / small).clip(1 / peak, lift), brightest.shape[::-1])
    # Fusion leaves a little above white.
    shown = (found * brightest).clip(DARKEST)
    return found * rolled_off(shown, float(shown.max())) / shown


def _over_an_area(plane: np.ndarray) -> float:
    return float(cv2.erode(plane.astype(np.float32, copy=False), np.ones((3, 3), np.uint8)).max())
