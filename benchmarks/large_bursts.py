"""Camera-size bursts for timing, made in seconds by the forward model itself. They are no test of quality."""

import numpy as np
import tifffile
from harness import PHOTOS, photograph

from mirestore import ForwardModel
from mirestore.evaluation.handheld import gaussian_lens, random_jolts, random_motion, shake_of
from mirestore.model.frame import FrameModel
from mirestore.model.response import linear_to_srgb, srgb_to_linear
from mirestore.operators import Camera

PATTERN = np.array([[0, 1], [1, 2]])
BLUR, SHIFT = 10, 12  # pixels
ROLL = 5  # pixels at the corners
NOISE = 0.003
PIECE = 256  # pixels across each photograph in the collage
BLACK, WHITE = 256, 4095
CFA_PHOTOMETRIC = 32803


def collage(size, random):
    """Random pieces of photographs in linear light: sharp at any size, and with no period to mislead alignment."""
    photos = [srgb_to_linear(photograph(name) / np.float32(255)) for name in PHOTOS]

    def piece():
        photo = np.rot90(photos[random.integers(len(photos))], random.integers(4))
        top, left = random.integers(np.array(photo.shape[:2]) - PIECE)
        return photo[top : top + PIECE, left : left + PIECE]

    down, across = -(-np.array(size) // PIECE)
    return np.vstack([np.hstack([piece() for _ in range(across)]) for _ in range(down)])[: size[0], : size[1]]


def shaken_frames(size, count, cfa=None):
    """Yield 8-bit sRGB frames, or 12-bit mosaics if there is a `cfa`."""
    random, centre = np.random.default_rng(0), (np.array(size) - 1) / 2
    scene, radius = collage(size, random), np.hypot(*centre)
    roll = np.degrees(ROLL / radius)
    frames = tuple(
        FrameModel(
            random_motion(random, SHIFT, roll, centre), shake=shake_of(random_jolts(random), BLUR, roll, 1, radius)
        )
        for _ in range(count)
    )
    model = ForwardModel(size, 3, frames, Camera(tuple(centre)), cfa=cfa, lens=gaussian_lens(0.4))
    for index in range(count):
        light = model.predict(scene, index)
        light += NOISE * random.standard_normal(light.shape, np.float32)
        if cfa is None:
            yield np.rint(255 * linear_to_srgb(light.clip(0, 1))).astype(np.uint8)
        else:
            yield np.rint(BLACK + (WHITE - BLACK) * light).clip(0, WHITE).astype(np.uint16)


def write_frames(folder, size, count, suffix):
    """A new folder of TIFF pictures, or of mosaic DNG files."""
    folder.mkdir()
    for index, frame in enumerate(shaken_frames(size, count, PATTERN if suffix == ".dng" else None)):
        (write_mosaic if suffix == ".dng" else tifffile.imwrite)(folder / f"{index}{suffix}", frame)


def write_mosaic(path, counts):
    tags = [
        (33421, "H", 2, PATTERN.shape),  # CFARepeatPatternDim
        (33422, "B", PATTERN.size, PATTERN.ravel().tolist()),  # CFAPattern
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50714, "H", 1, BLACK),
        (50717, "H", 1, WHITE),
    ]
    tifffile.imwrite(path, counts, photometric=CFA_PHOTOMETRIC, metadata=None, extratags=tags)
