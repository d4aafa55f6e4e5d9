"""A random hand-held camera: where it points in each frame, how it shakes, its white balance and its lens."""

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


def disc_lens(radius: float) -> np.ndarray:
    """The kernel of a lens that is out of focus: odd-sized, with sum 1. The radius is in output pixels."""
    offsets = np.arange(-np.ceil(radius), np.ceil(radius) + 1)
    kernel = (radius + 0.5 - np.hypot(offsets[:, None], offsets)).clip(0, 1)
    return kernel / kernel.sum()


def random_jolts(random: np.random.Generator, exposures: float = 1.0) -> np.ndarray:
    """The (steps, 3) white noise from which `shake_of` makes a path that lasts so long."""
    return random.standard_normal((round(exposures * PATH_STEPS), 3))


def shake_of(jolts: np.ndarray, extent: float, roll: float, scale: int, radius: float) -> Shake:
    """A smooth path with its mean at rest.

    In its middle exposure, it is `extent` input pixels across and turns through `roll` degrees. `scale`, and the
    distance `radius` from the frame's centre to its corners, set how finely it is sampled.
    """
    if extent == 0:
        return Shake()
    path, steps = np.cumsum(gaussian_filter1d(jolts, TREMOR * PATH_STEPS, axis=0), axis=0), len(jolts)
    middle = path[(steps - PATH_STEPS) // 2 :][:PATH_STEPS]
    path[:, :2] *= extent / np.ptp(middle[:, :2], axis=0).max()
    path[:, 2] *= np.radians(roll) / np.ptp(middle[:, 2])
    count = 2 + int(POSES_PER_PIXEL * scale * (extent + radius * np.radians(roll) / 2))
    # Before and after the middle the hand may be faster, and its poses must lie as close.
    fastest, fastest_in_middle = (np.abs(np.diff(each[:, :2], axis=0)).max() for each in (path, middle))
    count = round(count * steps / PATH_STEPS * fastest / fastest_in_middle)
    instants = np.linspace(0, steps - 1, count)
    poses = np.stack([np.interp(instants, np.arange(steps), part) for part in path.T], axis=1)
    return Shake(poses - poses.mean(axis=0), np.full(count, 1 / count))


def random_balance(random: np.random.Generator, share: float) -> np.ndarray | None:
    """Gains of red, green and blue, as automatic white balance would vary them."""
    return 1 + random.uniform(-share, share, 3) * [1, 0, 1] if share else None


def random_motion(random: np.random.Generator, shift: float, roll: float, centre: np.ndarray) -> np.ndarray:
    """A rigid motion of up to `shift` pixels along each axis and `roll` degrees."""
    return rigid(random.uniform(-1, 1, 3) * [shift, shift, np.radians(roll)], centre)


def rigid(pose: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The homography of a pose (rows, columns, radians): a turn about `centre`, and then a shift."""
    cosine, sine = np.cos(pose[2]), np.sin(pose[2])
    homography = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    homography[:2, 2] = centre + pose[:2] - project(homography, centre)
    return homography
