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
# Options of `busy_model` that take different paths through H.
KINDS = {
    "colour": {"channels": 3, "response": Response("srgb")},
    "mosaic": {"channels": 3, "cfa": np.array([[0, 1], [1, 2]])},
    "clipped": {"scale": 1, "response": Response("linear", 0.05, 0.9, ceiling=0.55)},
    "rolling": {"scale": 3, "roll": 0.04},
    "still": {"shake": 0, "roll": 0},
}


def busy_model(seed=0, *, shake=0.6, roll=0.003, scale=2, channels=1, **fields):
    """Every frame but the first has motion, flow, a gain and a masked corner."""
    random = np.random.default_rng(seed)
    agreement = np.ones((7, 8), np.float32)
    agreement[:3, :3] = 0
    frames = []
    for index in range(FRAMES):
        frame = FrameModel(shake=Shake(random.normal(size=(4, 3)) * [shake, shake, roll], np.full(4, 0.25)))
        if index:
            motion = np.eye(3) + random.normal(size=(3, 3)) * [[0.01, 0.01, 1], [0.01, 0.01, 1], [1e-4, 1e-4, 0]]
            flow = CoarseMap(random.normal(0, 0.1, (4, 4, 2)).astype(np.float32), 8)
            gain = random.uniform(0.8, 1.2)
            frame = replace(frame, motion=motion, flow=flow, gain=gain, agreement=CoarseMap(agreement, 4))
        frames.append(frame)
    return ForwardModel(SIZE, channels, tuple(frames), Camera((12.5, 15.5), 80), scale, lens=LOPSIDED_LENS, **fields)


def texture(model, seed=0):
    """A float64 scene of the model's shape, around mid grey."""
    noise = np.random.default_rng(seed).normal(size=(*model.output_size, model.channels))
    scene = 0.5 + 0.4 * gaussian_filter(noise, (1, 1, 0))
    return scene[..., 0] if model.channels == 1 else scene


def record(model, scene):
    """The stack of frames that the model predicts, clipped at its ceiling."""
    return np.minimum([model.predict(scene, index) for index in range(len(model))], model.response.ceiling)
