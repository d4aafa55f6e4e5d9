"""A random hand-held camera: where it points in each frame, how it shakes, and its lens."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ..operators import Shake
from ..operators.warp import project

PATH_STEPS = 256
TREMOR = 0.08  # of an exposure: how long the hand keeps its velocity, which gives paths a turn or two
POSES_PER_PIXEL = 2  # of a path's extent in output pixels, so that a winding path leaves no gaps
GAUSSIAN_REACH = 3  # standard deviations


def gaussian_lens(width: float, length: float | None = None, angle: float = 0.0) -> np.ndarray:
    """A round or astigmatic lens kernel.

    Parameters
    ----------
    width, length : float
        Standard deviations in output pixels, across and along the kernel's axis. By default they are equal.
    angle : float
        From the horizontal to that axis, in degrees.

    Returns
    -------
    ndarray
        Odd-sized, with sum 1.
    """
    length = width if length is None else length
    radius = int(np.ceil(GAUSSIAN_REACH * max(width, length)))
    rows, columns = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    turned = (columns + 1j * rows) * np.exp(1j * np.radians(angle))
    kernel = np.exp(-0.5 * ((turned.real / length) ** 2 + (turned.imag / width) ** 2))
    return kernel / kernel.sum()


def random_shake(random: np.random.Generator, extent: float, roll: float, scale: int, radius: float) -> Shake:
    """A smooth path with its mean at rest, `extent` input pixels across, that turns through `roll` degrees.

    `scale`, and the distance `radius` from the frame's centre to its corners, set how finely it is sampled.
    """
    velocity = gaussian_filter1d(random.standard_normal((PATH_STEPS, 3)), TREMOR * PATH_STEPS, axis=0)
    if extent == 0:
        return Shake()
    path = np.cumsum(velocity, axis=0)
    path[:, :2] *= extent / np.ptp(path[:, :2], axis=0).max()
    path[:, 2] *= np.radians(roll) / np.ptp(path[:, 2])
    count = 2 + int(POSES_PER_PIXEL * scale * (extent + radius * np.radians(roll) / 2))
    instants = np.linspace(0, PATH_STEPS - 1, count)
    poses = np.stack([np.interp(instants, np.arange(PATH_STEPS), part) for part in path.T], axis=1)
    return Shake(poses - poses.mean(axis=0), np.full(count, 1 / count))


def random_motion(random: np.random.Generator, shift: float, roll: float, centre: np.ndarray) -> np.ndarray:
    """A rigid motion of up to `shift` pixels along each axis and `roll` degrees."""
    return rigid(random.uniform(-1, 1, 3) * [shift, shift, np.radians(roll)], centre)


def rigid(pose: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The homography of a pose (rows, columns, radians): a turn about `centre`, and then a shift."""
    cosine, sine = np.cos(pose[2]), np.sin(pose[2])
    homography = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    homography[:2, 2] = centre + pose[:2] - project(homography, centre)
    return homography
