"""Random small bursts on the default path: better than a plain mean, and the same in a mirror."""

import cv2
import numpy as np
import pytest
from bursts import psnr, simulated

import mirestore
from mirestore.motion.registration import resample

COUNT = 24
NOISES = [{}, {"grain": 0.8}, {"jpeg": 85}, {"photons": 60}]


def drawn(seed):
    random = np.random.default_rng(seed)
    camera = {"blur": random.choice([0, 0, 3, 7]), "noise": random.choice([0.005, 0.015, 0.04])} | NOISES[seed % 4]
    size, frames = tuple(random.integers(90, 130, 2)), random.choice([3, 4, 8])
    burst, truth, known = simulated(frames, 1, size, random.random() < 0.5, seed, **camera)
    return [np.rint(255 * frame.clip(0, 1)).astype(np.uint8) for frame in burst], truth, known


def gain_and_change(seed):
    frames, truth, known = drawn(seed)
    backwards = np.linalg.inv(known.motion)
    aligned = [
        resample(np.float32(each / 255), motion, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
        for each, motion in zip(frames, backwards, strict=True)
    ]
    plain = max(psnr(each, truth, 8) for each in (aligned[0], np.mean(aligned, axis=0)))
    ours = psnr(mirestore.restore(frames), truth, 8)
    mirrored = mirestore.restore([frame[:, ::-1] for frame in [frames[0], *frames[:0:-1]]])[:, ::-1]
    return ours - plain, abs(psnr(mirrored, truth, 8) - ours)


@pytest.fixture(scope="module")
def swept():
    return np.transpose([gain_and_change(seed) for seed in range(COUNT)])


def test_hardly_a_burst_loses_to_the_mean_under_its_true_motion(swept):
    assert np.mean(swept[0] < -0.5) < 0.05
    assert swept[0].min() > -1.5
    assert swept[0].mean() > 2.5


def test_a_mirror_and_the_order_of_frames_hardly_matter(swept):
    assert np.median(swept[1]) < 0.3
    assert np.mean(swept[1] > 1) < 0.2
