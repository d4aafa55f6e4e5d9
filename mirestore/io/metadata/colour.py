"""Colour spaces that files state by code or by ICC profile: wide gamuts, linear light, and HLG and PQ."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import imagecodecs
import numpy as np

from mirestore.io.channels import with_alpha_as_mask
from mirestore.io.frame import Frame
from mirestore.model.response import linear_to_srgb, srgb_to_linear

# Codes of ITU-T H.273, which video, HEIC and PNG share.
BT709, UNSPECIFIED, BT2020, DISPLAY_P3 = 1, 2, 9, 12
LINEAR, SRGB, PQ, HLG = 8, 13, 16, 18
PRIMARIES = {
    BT709: ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06)),
    BT2020: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),
    DISPLAY_P3: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),
}
D65 = (0.3127, 0.329)
DIFFUSE_WHITE = 203  # cd/m², by ITU-R BT.2408; it becomes sRGB's white
PQ_PEAK, HLG_PEAK, HLG_GAMMA = 10_000, 1000, 1.2  # of ITU-R BT.2100's reference displays
PQ_M1, PQ_M2, PQ_C1, PQ_C2, PQ_C3 = 1305 / 8192, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
HLG_A, HLG_B, HLG_C = 0.17883277, 0.28466892, 0.55991073
KNEE = 0.7  # of diffuse white; skin and foliage lie below it, and what is above makes room for the highlights
LINEAR_TOLERANCE = 0.01


class Codes(NamedTuple):
    primaries: int
    transfer: int
    matrix: int = UNSPECIFIED


def interpreted(frame: Frame, codes: Codes | None = None) -> Frame:
    """The frame with its colour space made known to the solver and the writers.

    HLG and PQ become sRGB, continued above white. Other spaces keep their counts, and are described by a profile.
    """
    if codes and codes.transfer in (PQ, HLG):
        return _from_hdr(with_alpha_as_mask(frame), codes)
    profile = frame.metadata.get("icc_profile")
    if codes and not profile and (codes.transfer == LINEAR or codes.primaries in (BT2020, DISPLAY_P3)):
        grey = np.atleast_3d(frame.pixels).shape[2] < 3
        profile = _profile(codes.primaries if codes.primaries in PRIMARIES else BT709, codes.transfer == LINEAR, grey)
    encoding = "linear" if profile and _is_linear(profile) else frame.encoding
    return replace(frame, encoding=encoding, metadata=frame.metadata | {"icc_profile": profile})


def has_srgb_primaries(profile: bytes) -> bool:
    """Whether a DNG's plain matrix can stand for the profile."""
    own = (_profile(BT709, True, grey) for grey in (False, True))
    return b"sRGB" in profile.replace(b"\0", b"") or profile in own


def rolled_off(light: np.ndarray, peak: float) -> np.ndarray:
    """Linear light with `peak` brought down to 1 and its hue kept. Nothing changes if `peak` is 1 or less."""
    if peak <= 1:
        return light
    brightest = np.maximum(light if light.ndim == 2 else light.max(axis=2, keepdims=True), KNEE)
    excess, most = (brightest - KNEE) / (1 - KNEE), (peak - KNEE) / (1 - KNEE)
    # Reinhard's curve with a white point, which leaves the knee at slope 1.
    return light * (KNEE + (1 - KNEE) * excess * (1 + excess / most**2) / (1 + excess)) / brightest


def hdr_signal(image: np.ndarray, transfer: int) -> np.ndarray:
    """An RGB result of HLG or PQ frames as such a signal again, in BT.2020 and from 0 to 1."""
    to_xyz = _to_xyz(BT2020)
    light = (srgb_to_linear(image) @ np.linalg.solve(to_xyz, _to_xyz(BT709)).T).clip(0) * DIFFUSE_WHITE
    if transfer == PQ:
        power = (light / PQ_PEAK).clip(0, 1) ** PQ_M1
        return ((PQ_C1 + PQ_C2 * power) / (1 + PQ_C3 * power)) ** PQ_M2
    luminance = (light @ to_xyz[1, :, None] / HLG_PEAK).clip(np.finfo(float).tiny)
    scene = (light / HLG_PEAK * luminance ** (1 / HLG_GAMMA - 1)).clip(0, 1)
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), HLG_A * np.log(np.maximum(12 * scene, 1) - HLG_B) + HLG_C)


def _from_hdr(frame: Frame, codes: Codes) -> Frame:
    top = np.iinfo(frame.pixels.dtype).max
    signal = np.arange(top + 1) / top
    light = (_pq_light(signal) if codes.transfer == PQ else _hlg_light(signal)).astype(np.float32)[frame.pixels]
    to_xyz = _to_xyz(codes.primaries if codes.primaries in PRIMARIES else BT2020)
    if codes.transfer == HLG:
        luminance = light if light.ndim == 2 else light @ to_xyz[1, :, None].astype(np.float32)
        light = light * luminance ** (HLG_GAMMA - 1)
    light *= (PQ_PEAK if codes.transfer == PQ else HLG_PEAK) / DIFFUSE_WHITE
    if light.ndim == 3:
        light = (light @ np.linalg.solve(_to_xyz(BT709), to_xyz).T.astype(np.float32)).clip(0)
    metadata = frame.metadata | {"icc_profile": None, "hdr_peak": float(light.max())}
    # Half floats are as fine as the 10 bits that these came from.
    pixels = linear_to_srgb(light).astype(np.float16)
    return replace(frame, pixels=pixels, levels=None, encoding="srgb", metadata=metadata)


def _pq_light(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / PQ_M2)
    return (np.maximum(root - PQ_C1, 0) / (PQ_C2 - PQ_C3 * root)) ** (1 / PQ_M1)


def _hlg_light(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - HLG_C) / HLG_A) + HLG_B) / 12)


def xyz(x: float, y: float) -> np.ndarray:
    """The colour of luminance 1 at a chromaticity."""
    return np.array([x, y, 1 - x - y]) / y


def _to_xyz(primaries: int) -> np.ndarray:
    columns = np.transpose([xyz(*primary) for primary in PRIMARIES[primaries]])
    return columns * np.linalg.solve(columns, xyz(*D65))


@cache
def _profile(primaries: int, linear: bool, grey: bool) -> bytes:
    curve = {"gamma": 1.0} if linear else {"transferfunction": srgb_to_linear(np.linspace(0, 1, 1024, dtype="f4"))}
    corners = None if grey else [value for primary in PRIMARIES[primaries] for value in (*primary, 1)]
    profile = imagecodecs.cms_profile("gray" if grey else "rgb", whitepoint=(*D65, 1), primaries=corners, **curve)
    # A fixed date of creation, so that the same input gives the same bytes.
    return profile[:24] + np.array([2000, 1, 1, 0, 0, 0], ">u2").tobytes() + profile[36:]


@cache
def _is_linear(profile: bytes) -> bool:
    space = {b"GRAY": "gray", b"RGB ": "rgb"}.get(profile[16:20])
    if space is None:
        return False
    greys = np.array([[16384, 32768]], np.uint16)
    pixels = greys if space == "gray" else np.dstack([greys] * 3)
    try:
        linear = _profile(BT709, True, False)
        light = imagecodecs.cms_transform(pixels, profile, linear, colorspace=space, outcolorspace="rgb")
    except imagecodecs.CmsError:
        return False
    return bool(np.abs(light[..., 1] / 65535 - greys / 65535).max() < LINEAR_TOLERANCE)
