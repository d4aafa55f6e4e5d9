"""What stands in a simulated scene besides the photograph: lamps, a near post, and a disc that moves.

Scenes are (channels, rows, columns) light about the picture's centre. Offsets from there are in input pixels.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..model.frame import CoarseMap, FrameModel
from ..model.parameters import Parameters

DISC_RADIUS = 0.15  # of the picture's shorter side
DISC_HEADING = np.array([0.6, 0.8])
POST_TOP, POST_MIDDLE, POST_HALF_WIDTH = -0.1, 0.25, 0.14  # of the picture's sides, from its centre: clear of the disc
LAMPS = 6
LAMP_RADII = (0.6, 2.0)  # input pixels: from a star, which shake spreads below white, to one that stays clipped


@dataclass(frozen=True, eq=False)
class Arrangement:
    """Where the things stand during one exposure. None is for one that the scene lacks.

    Attributes
    ----------
    post : (2,) ndarray or None
        Its offset from where the first frame sees it.
    travel : float or None
        How far the disc has come.
    smear : float
        How far it moves within the exposure.
    """

    model: Parameters
    post: np.ndarray | None = None
    travel: float | None = None
    smear: float = 0.0

    def __call__(self, scene: np.ndarray) -> np.ndarray:
        """The scene behind the things. They bear the scene itself, the post mirrored and the disc upside down."""
        scale, staged = self.model.scale, scene
        if self.post is not None:
            staged = self._covered(
                scene, scene[:, :, ::-1], self.post, self._in_post(_offsets(scene) / scale - self.post) * scale
            )
        if self.travel is None:
            return staged
        count = 1 + int(np.ceil(scale * self.smear))
        total = np.zeros_like(scene)
        for instant in (np.arange(count) + 0.5) / count - 0.5:
            centre = self._disc_centre(self.travel + instant * self.smear)
            depth = scale * self._disc_radius - np.linalg.norm(_offsets(scene) - scale * centre, axis=-1)
            total += self._covered(staged, scene[:, ::-1, ::-1], centre, depth)
        return total / count

    def described(self, frame: FrameModel, blur: float) -> FrameModel:
        """A frame's model with the post's flow. It distrusts what the truth does not show, and `blur` pixels around."""
        model, shifted, smeared = self.model, self.post is not None and self.post.any(), self.travel or self.smear
        if not (shifted or smeared):
            return frame
        seen = np.moveaxis(frame.positions(np.eye(3), model.size, np.eye(3)), 0, 2) - model.camera.centre
        clear = np.ones(model.size, bool)
        if self.post is not None and shifted:
            depth = self._in_post(seen - self.post)
            clear &= (depth > blur) | (np.maximum(depth, self._in_post(seen)) < -blur)
            flow = (0 if frame.flow is None else frame.flow.values) - (depth > 0)[..., None] * self.post
            frame = replace(frame, flow=CoarseMap(flow.astype(np.float32), 1))
        if self.travel is not None:
            for travel, smear in (0, 0.0), (self.travel, self.smear):
                distance = np.linalg.norm(seen - self._disc_centre(travel), axis=-1)
                clear &= distance > self._disc_radius + smear / 2 + blur
        return replace(frame, weight_prior=CoarseMap(clear.astype(np.float32), 1))

    @property
    def _disc_radius(self) -> float:
        return DISC_RADIUS * min(self.model.size)

    def _disc_centre(self, travel: float) -> np.ndarray:
        return np.array([0, -0.2 * self.model.size[1]]) + travel * DISC_HEADING

    def _in_post(self, offsets: np.ndarray) -> np.ndarray:
        """How far inside the post some (..., 2) points are; negative outside."""
        (rows, columns), down, across = self.model.size, offsets[..., 0], offsets[..., 1]
        return np.minimum(down - POST_TOP * rows, POST_HALF_WIDTH * columns - np.abs(across - POST_MIDDLE * columns))

    def _covered(self, scene: np.ndarray, face: np.ndarray, offset: np.ndarray, depth: np.ndarray) -> np.ndarray:
        moved = np.array([ndimage.shift(plane, self.model.scale * offset, mode="mirror") for plane in face])
        return scene + _cover(depth) * (moved.clip(0, 1) - scene)


def with_lamps(scene: np.ndarray, model: Parameters, light: float, random: np.random.Generator) -> np.ndarray:
    """The scene with round white lamps, at random places away from the picture's borders."""
    for radius in np.linspace(*LAMP_RADII, LAMPS if light else 0):
        place = random.uniform(-0.4, 0.4, 2) * model.output_size
        scene = scene + _cover(model.scale * radius - np.linalg.norm(_offsets(scene) - place, axis=-1)) * (
            float(light) - scene
        )
    return scene


def _offsets(scene: np.ndarray) -> np.ndarray:
    """The (rows, columns, 2) offset of each of a scene's pixels from its centre, in those pixels."""
    return np.moveaxis(np.indices(scene.shape[1:]), 0, -1) - (np.array(scene.shape[1:]) - 1) / 2


def _cover(depth: np.ndarray) -> np.ndarray:
    """A thing's share of each pixel, from how far inside it the pixel's centre is."""
    return (depth + 0.5).clip(0, 1).astype(np.float32)
