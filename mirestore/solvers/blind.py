from dataclasses import replace
import numpy as np
from .level import Level
from .alignment import focal_length

COARSEST = 40
RATIO = 2**0.5
ITERATIONS = 15
FINAL_NODE = 0
FINAL_ITER = 15
FINAL_DAMP = 1

def estimate_blur(luminance, model, max_blur=np.inf):
    count = max(0, round(np.log(np.sqrt(np.prod(model.size)) / COARSEST) / np.log(RATIO)))
    pixels = [RATIO**k for k in range(count, 0, -1)] + [1] + [0.5] * (model.scale > 1)
    for pixel in pixels:
        level = Level(luminance, model, pixel)
        level.run(ITERATIONS, max_blur / 2)
        model = level.model()
    if FINAL_NODE:
        level = Level(luminance, model, pixel, FINAL_NODE)
        level.damp = FINAL_DAMP
        level.run(FINAL_ITER, max_blur / 2)
        model = level.model()
    return model
