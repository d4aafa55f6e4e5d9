"""Small forward models with every factor in play, and frames that follow them, for the tests of the losses."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from mirestore import ForwardModel
from mirestore.model.frame import CoarseMap, FrameModel
from mirestore.model.response import Response
from mirestore.operators import Camera, Shake

SIZE = (26, 32)
FRAMES = 5
LOPSIDED_LENS = np.array([[0, 1, 2, 1, 0], [1, 3, 8, 2, 0], [0, 1, 2, 0, 1]]) / 22
CURVE = (0.0, 0.15, 0.4, 0.72, 0.9, 1.0)
BAYER = np.array([[0, 1], [1, 2]])
CAPTION = CoarseMap(np.pad(np.ones((2, 3), np.float32), [(8, 3), (10, 3)]), 2)
# Options of `busy_model` that take different paths through H.
KINDS = {
    "colour": {"channels": 3, "response": Response("srgb")},
    "mosaic": {"channels": 3, "cfa": BAYER},
    "clipped": {"scale": 1, "response": Response("linear", 0.05, 0.9, ceiling=0.55)},
    "rolling": {"scale": 3, "roll": 0.04},
    "still": {"shake": 0, "roll": 0},
    "zones": {"zones": np.array([[-9.0, 0], [0, 0], [9, 0]])},
    "flicker": {"channels": 3, "flicker": True},
    "flickering mosaic": {"channels": 3, "cfa": BAYER, "flicker": True},
    "curve": {"flicker": True, "response": Response("srgb", 0.05, 0.9, curve=CURVE)},
    "overlay": {"overlay": CAPTION},
}

UNIFORM = {"roll": 0, "focal": np.inf}  # one kernel for a frame or a zone, so that it matters less where cells lie


def busy_model(
    seed=0, *, shake=0.6, roll=0.003, focal=80, scale=2, channels=1, zones=((0, 0),), flicker=False, **fields
):
    """Every frame but the first has motion, flow, a gain and a distrusted corner; with `flicker`, uneven gains too."""
    random = np.random.default_rng(seed)
    weight_prior = np.ones((7, 8), np.float32)
    weight_prior[:3, :3], weight_prior[4:, 5:] = 0, 0.5
    frames = []
    for index in range(FRAMES):
        parts = [Shake(random.normal(size=(4, 3)) * [shake, shake, roll], np.full(4, 0.25)) for _ in zones]
        frame = FrameModel(shake=Shake.joined(parts, zones))
        if index:
            motion = np.eye(3) + random.normal(size=(3, 3)) * [[0.01, 0.01, 1], [0.01, 0.01, 1], [1e-4, 1e-4, 0]]
            flow = CoarseMap(random.normal(0, 0.1, (4, 4, 2)).astype(np.float32), 8)
            gain = random.uniform(0.8, 1.2)
            frame = replace(frame, motion=motion, flow=flow, gain=gain, weight_prior=CoarseMap(weight_prior, 4))
        if index and flicker:
            shading = CoarseMap(random.uniform(0.8, 1.2, (4, 4)).astype(np.float32), 8)
            balance, offset = random.uniform(0.8, 1.2, channels), random.uniform(0.02, 0.05)
            frame = replace(frame, shading=shading, balance=balance, offset=offset)
        frames.append(frame)
    return ForwardModel(SIZE, channels, tuple(frames), Camera((12.5, 15.5), focal), scale, lens=LOPSIDED_LENS, **fields)


def texture(model, seed=0):
    """A float64 scene of the model's shape, around mid grey."""
    noise = np.random.default_rng(seed).normal(size=(*model.output_size, model.channels))
    scene = 0.5 + 0.4 * gaussian_filter(noise, (1, 1, 0))
    return scene[..., 0] if model.channels == 1 else scene


def record(model, scene):
    """The stack of frames that the model predicts, clipped at its ceiling, and white under its overlay."""
    frames = np.minimum([model.predict(scene, index) for index in range(len(model))], model.response.ceiling)
    frames[:, model.covered(*model.whole)] = 1
    return frames
