"""Sharpness that differs from place to place, as in a focus bracket.

Such blur is no camera's path, so no kernel holds it. Each frame counts instead by how near it comes, in each place, to
the sharpest frame there.
"""

from dataclasses import replace

import cv2
import numpy as np

from ...model.forward import ForwardModel
from ...model.frame import CoarseMap
from ...motion.pair import Pair
from ...operators.filters import smooth

WINDOW = 4.0  # pixels of an overview
CHANCE_LEAD = 0.12  # in the log of the energy of fine detail; equally sharp frames differ by less
PREFERENCE = 9.0  # by how much the log of a weight falls for each further unit
LAPLACIAN_NOISE = 0.16  # what `_detail` leaves of the variance of white noise


def sharpness_lead(pair: Pair) -> np.ndarray:
    """By how much a frame is sharper than its partner: the log of their detail, at half the size."""
    floor = cv2.pyrDown(pair.variance) * np.float32(LAPLACIAN_NOISE)
    return np.log((_detail(pair.ours) + floor) / (_detail(pair.theirs) + floor)) * cv2.pyrDown(pair.known)


def favouring_the_sharpest(model: ForwardModel, leads: dict[int, np.ndarray]) -> ForwardModel:
    """The model with each `weight_prior` lowered where another frame has a greater `sharpness_lead`."""
    shape, to_frame = next(iter(leads.values())).shape, np.diag([2, 2, 1])
    best = np.zeros(shape, np.float32)
    for index, lead in leads.items():
        if lead.max() > CHANCE_LEAD:
            rows, columns = model.frames[index].sources(to_frame, shape)[0] / np.float32(2)
            np.maximum(best, cv2.remap(lead, columns, rows, cv2.INTER_LINEAR), out=best)
    if best.max() < CHANCE_LEAD:
        return model
    frames = {}
    for index in model.used:
        frame, lead = model.frames[index], leads.get(index, np.zeros(shape, np.float32))
        rows, columns = frame.positions(to_frame, shape, np.linalg.inv(to_frame))
        rival = cv2.remap(best, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        prior = np.ones(shape, np.float32) if frame.weight_prior is None else frame.weight_prior.values
        # A sharper frame disagrees with the reference by its very detail.
        prior = np.maximum(prior, np.clip(2 * (lead / CHANCE_LEAD - 1), 0, 1))
        prior *= np.exp(-PREFERENCE * (rival - lead - CHANCE_LEAD).clip(0, 2))
        frames[index] = replace(frame, weight_prior=CoarseMap(prior, 2))
    return model.with_frames(frames)


def _detail(light: np.ndarray) -> np.ndarray:
    return smooth(cv2.pyrDown(np.square(cv2.Laplacian(smooth(light, 1), -1))), WINDOW / 2)
