"""Colour spaces that files state by code or by ICC profile: wide gamuts, linear light, and HLG and PQ."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mirestore.io.channels import with_alpha_as_mask
from mirestore.io.frame import Frame
from mirestore.io.metadata import icc
from mirestore.io.metadata.icc import D65
from mirestore.model.response import linear_to_srgb, srgb_to_linear

# Codes of ITU-T H.273, which video, HEIC and PNG share.
BT709, UNSPECIFIED, BT601, BT2020, DISPLAY_P3 = 1, 2, 6, 9, 12
LINEAR, SRGB, PQ, HLG = 8, 13, 16, 18
PRIMARIES = {
    BT709: icc.SRGB_PRIMARIES,
    BT2020: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),
    DISPLAY_P3: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),
}
DIFFUSE_WHITE = 203  # cd/m², by ITU-R BT.2408; it becomes sRGB's white
PQ_PEAK, HLG_PEAK, HLG_GAMMA = 10_000, 1000, 1.2  # of ITU-R BT.2100's reference displays
PQ_M1, PQ_M2, PQ_C1, PQ_C2, PQ_C3 = 1305 / 8192, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
HLG_A, HLG_B, HLG_C = 0.17883277, 0.28466892, 0.55991073
KNEE = 0.7  # of diffuse white; skin and foliage lie below it, and what is above makes room for the highlights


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
    grey = np.atleast_3d(frame.pixels).shape[2] < 3
    profile = icc.trimmed(frame.metadata.get("icc_profile") or b"")
    if codes and not profile and (codes.transfer == LINEAR or codes.primaries in (BT2020, DISPLAY_P3)):
        gamma = 1.0 if codes.transfer == LINEAR else None
        profile = icc.made(PRIMARIES.get(codes.primaries, icc.SRGB_PRIMARIES), gamma=gamma, grey=grey)
    # That of a CMYK file says nothing of the RGB that it has become.
    space = icc.measured(profile) if icc.space_name(profile) else None
    stated = {"icc_profile": profile if space else None}
    if frame.metadata.get("icc_profile") and space is None and profile[16:20] != b"CMYK":
        frame.left_out.append("a damaged colour profile")
    encoding = "linear" if space and space.is_linear else frame.encoding
    return replace(frame, encoding=encoding, metadata=frame.metadata | stated)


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
