from dataclasses import replace
from typing import Any
import numpy as np
from .io import load
from .model import ForwardModel
from .frame_model import FrameModel
from .operators import Camera
from .response import Response
from .runtime import threads, parallel_map
from .motion.luminance import Luminance
from .motion.registration import register, exposure_gain
from .solvers import blind, noise
from .solvers.patches import _choose
from .solvers.tiles import reconstruct

def fit(images, *, scale=None, reference=None, cfa=None, valid=None, levels=None, encoding=None, max_blur=None, lens=None, workers=None, progress=None):
    b = load(images, cfa=cfa, valid=valid, levels=levels, encoding=encoding)
    scale = scale or 1; ref = reference or 0
    with threads(workers):
        resp = Response.survey(b, b.encoding or ("srgb" if b[0].dtype == np.uint8 else "linear")); lum = Luminance(b, resp)
        regs = parallel_map(lambda i: register(lum, i, ref).motion if i != ref else np.eye(3), range(len(b)))
        fr = tuple(FrameModel(motion=m, gain=exposure_gain(lum, i, ref, m)) for i, m in enumerate(regs))
        m = ForwardModel(b.size, b.channels, fr, Camera(tuple((np.array(b.size) - 1) / 2)), scale, ref, response=resp, cfa=b.cfa, brightness=float(np.nanmean(lum.overviews[0])))
        m = blind.estimate_blur(lum, m, np.inf if max_blur is None else max_blur)
        if lens is not None:
            m = replace(m, lens=np.asarray(lens, float))
        return calibrate(b, lum, m)

def calibrate(b, lum, m):
    m = noise.with_rough_noise(b, m)
    w = min(96 / m.scale**0.5, *m.size)
    regions = [tuple(slice(int(a * m.scale), int((a + w) * m.scale)) for a in c) for c in _choose(lum, m.reference, w, 2)]
    return noise.with_residual_noise(b, m, regions)

def restore(images, *, model=None, smoothing=None, workers=None, progress=None, **options):
    b = load(images, **{k: options.get(k) for k in ("cfa", "valid", "levels", "encoding")})
    model = model or fit(b, workers=workers, **options)
    with threads(workers):
        out = reconstruct(b, model)
    return out[..., 0] if b.cfa is None and b[0].ndim == 2 else out
