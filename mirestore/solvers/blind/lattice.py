"""The candidate poses: the few nodes of a regular lattice that lie near the camera's path."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from scipy import ndimage

from ..._runtime.compilation import compiled
from ...operators import Shake
from ._simplex import bounds

FAINT = 0.05  # weights below this share of the peak are noise
SPECK = 0.03  # so is a detached piece of the path with less of the exposure than this
STRAY = 4.0  # and a pose further than this many standard deviations from the mean
SHORT_PATH = 6.0  # nodes of standard deviation; the fast stretches of a longer path are faint by nature
_BINOMIAL = np.array([1.0, 4, 6, 4, 1])
MOST_POSES = 2000  # a path of 100 pixels has no more. It bounds the time and memory of the w step, whatever is shown.
NEIGHBOURS = np.array([(pitch, yaw, roll) for roll, pitch, yaw in product((0, -1, 1), repeat=3)])
_CORNERS = np.array(list(product((0, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class Support:
    """Weights on (n, 3) integer `nodes` of a lattice whose `spacing` is (pitch, yaw, roll)."""

    nodes: np.ndarray
    weights: np.ndarray
    last_step: np.ndarray  # by which the w step changed each weight
    spacing: np.ndarray

    @classmethod
    def of(cls, shake: Shake, spacing: np.ndarray) -> "Support":
        """A shake shared out over the nearest nodes."""
        exact = shake.poses[:, None] / spacing
        nodes = np.floor(exact).astype(np.int64) + _CORNERS
        shares = (1 - np.abs(nodes - exact)).prod(axis=2) * shake.weights[:, None]
        distinct, weights = merged(nodes.reshape(-1, 3), shares.ravel(), _CORNERS[:1])
        return cls(distinct, weights, 0 * weights, spacing).keeping_positive()

    @classmethod
    def mixed(cls, supports: list["Support"], shares: np.ndarray) -> "Support":
        """A weighted mean of supports on one lattice."""
        weights = np.concatenate([share * each.weights for share, each in zip(shares, supports, strict=True)])
        nodes, sums = merged(np.vstack([each.nodes for each in supports]), weights, _CORNERS[:1])
        return cls(nodes, sums, 0 * sums, supports[0].spacing).keeping_positive()

    @property
    def poses(self) -> np.ndarray:
        return self.nodes * self.spacing

    def shake(self) -> Shake:
        return Shake(self.poses, self.weights)

    def keeping(self, chosen: np.ndarray) -> "Support":
        weights = self.weights[chosen]
        return Support(self.nodes[chosen], weights / weights.sum(), self.last_step[chosen], self.spacing)

    def keeping_positive(self) -> "Support":
        """Without empty nodes, and without the lightest if there are too many."""
        least = np.sort(self.weights)[-MOST_POSES - 1] if len(self.weights) > MOST_POSES else 0
        return self.keeping(self.weights > max(least, 1e-7))

    def within(self, jacobians: np.ndarray, reach: float) -> "Support":
        """Without the nodes that shift a point by over `reach`, but for the nearest."""
        shifts = self._shifts(jacobians)
        return self.keeping(shifts <= max(reach, shifts.min()))

    def _shifts(self, jacobians: np.ndarray) -> np.ndarray:
        return np.abs(jacobians @ self.poses.T).max(axis=(0, 1))

    @cached_property
    def _pixels(self) -> tuple:
        return tuple(axis - axis.min() for axis in self.nodes.T[:2])

    def _kernel(self, values: np.ndarray) -> np.ndarray:
        """A value of each node, summed over roll."""
        rows, columns = self._pixels
        shape = rows.max() + 1, columns.max() + 1
        return np.bincount(rows * shape[1] + columns, values, shape[0] * shape[1]).reshape(shape)

    def cleaned(self) -> "Support":
        """Without faint weights and specks, as judged from the kernel at the picture's centre."""
        pixels, kernel = self._pixels, self._kernel(self.weights)
        offsets = np.abs(self.nodes - self.weights @ self.nodes)
        deviations = np.sqrt(self.weights @ offsets**2)
        severity = min(1, SHORT_PATH / (np.hypot(*deviations[:2]) + 1e-9)) ** 1.5
        ridge = cv2.dilate(kernel, np.ones((3, 3)))
        kernel[ridge < severity * FAINT * kernel.max()] = 0
        kernel[kernel < FAINT * ridge] = 0
        pieces, _ = ndimage.label(ndimage.maximum_filter(kernel, 2) > 0, np.ones((3, 3)))
        shares = np.bincount(pieces.ravel(), kernel.ravel())
        near = (offsets <= 1 + STRAY * deviations).all(axis=1)
        chosen = near & (kernel[pixels] > 0) & (shares[pieces[pixels]] >= min(severity * SPECK, shares.max()))
        return self.keeping(chosen) if chosen.any() else self


@compiled
def merged(nodes: np.ndarray, weights: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct nodes in their order, with the sums of their weights; then at weight 0, those some `steps` away."""
    first, sides = bounds(nodes)
    places = np.zeros((sides[2] + 2, sides[1] + 2, sides[0] + 2), np.int32)
    found = np.empty((len(nodes) * len(steps), 3), np.int64)
    sums, count = np.zeros(len(found)), 0
    for step, i in np.ndindex(len(steps), len(nodes)):
        pitch, yaw, roll = nodes[i, 0] + steps[step, 0], nodes[i, 1] + steps[step, 1], nodes[i, 2] + steps[step, 2]
        at = roll - first[2], yaw - first[1], pitch - first[0]  # the spare steps wrap around
        if not places[at]:
            found[count, 0], found[count, 1], found[count, 2] = pitch, yaw, roll
            places[at] = count + 1
            count += 1
        sums[places[at] - 1] += weights[i] * (step == 0)
    return found[:count], sums[:count]


@compiled
def stray_rolls(nodes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How many steps each node's roll is from that of the path where it has about the same pitch and yaw."""
    first, sides = bounds(nodes)
    mass, moment = np.zeros((sides[0] + 4, sides[1] + 4)), np.zeros((sides[0] + 4, sides[1] + 4))
    for i in np.nonzero(weights)[0]:
        for down, across in np.ndindex(5, 5):
            at = nodes[i, 0] - first[0] + down, nodes[i, 1] - first[1] + across
            share = weights[i] * _BINOMIAL[down] * _BINOMIAL[across]
            mass[at] += share
            moment[at] += share * nodes[i, 2]
    strays = np.empty(len(nodes))
    for node in range(len(nodes)):
        at = nodes[node, 0] - first[0] + 2, nodes[node, 1] - first[1] + 2
        strays[node] = abs(nodes[node, 2] - moment[at] / max(mass[at], 1e-30))
    return strays
