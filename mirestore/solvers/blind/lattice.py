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
PATH_BLUR = 1.0  # nodes over which the path's roll is averaged
MOST_POSES = 2000  # a path of 100 pixels has no more. It bounds the time and memory of the w step, whatever is shown.
_CORNERS = np.array(list(product((0, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class Support:
    """Weights on (n, 3) integer `nodes` of a lattice whose `spacing` is (pitch, yaw, roll)."""

    nodes: np.ndarray
    weights: np.ndarray
    spacing: np.ndarray

    @classmethod
    def of(cls, shake: Shake, spacing: np.ndarray) -> "Support":
        """A shake shared out over the nearest nodes."""
        exact = shake.poses[:, None] / spacing
        nodes = np.floor(exact).astype(np.int64) + _CORNERS
        shares = (1 - np.abs(nodes - exact)).prod(axis=2) * shake.weights[:, None]
        distinct, weights = _merged(nodes.reshape(-1, 3), shares.ravel(), 0, 0)
        return cls(distinct, weights, spacing).keeping_positive()

    @classmethod
    def mixed(cls, supports: list["Support"], shares: np.ndarray) -> "Support":
        """A weighted mean of supports on one lattice."""
        weights = np.concatenate([share * each.weights for share, each in zip(shares, supports, strict=True)])
        nodes, sums = _merged(np.vstack([each.nodes for each in supports]), weights, 0, 0)
        return cls(nodes, sums, supports[0].spacing).keeping_positive()

    @property
    def poses(self) -> np.ndarray:
        return self.nodes * self.spacing

    def shake(self) -> Shake:
        return Shake(self.poses, self.weights)

    def keeping(self, chosen: np.ndarray) -> "Support":
        return Support(self.nodes[chosen], self.weights[chosen] / self.weights[chosen].sum(), self.spacing)

    def keeping_positive(self) -> "Support":
        """Without empty nodes, and without the lightest if there are too many."""
        least = np.sort(self.weights)[-MOST_POSES - 1] if len(self.weights) > MOST_POSES else 0
        return self.keeping(self.weights > max(least, 1e-7))

    def grown(self, jacobians: np.ndarray, reach: float, roll: bool) -> "Support":
        """With every neighbouring node added at weight 0, but for those that shift a point by over `reach`."""
        nodes, weights = _merged(self.nodes, self.weights, int(roll), 1)
        wider = Support(nodes, weights, self.spacing)
        return wider.keeping((wider._shifts(jacobians) <= reach) | (weights > 0))

    def within(self, jacobians: np.ndarray, reach: float) -> "Support":
        """Without the nodes that shift a point by over `reach`, but for the nearest."""
        shifts = self._shifts(jacobians)
        return self.keeping(shifts <= max(reach, shifts.min()))

    def _shifts(self, jacobians: np.ndarray) -> np.ndarray:
        return np.abs(jacobians @ self.poses.T).max(axis=(0, 1))

    def stray_rolls(self) -> np.ndarray:
        """How many steps each node's roll is from that of the path where it has about the same pitch and yaw."""
        pixels, rolls = self._pixels, self.nodes[:, 2]
        sums = np.dstack([self._kernel(self.weights), self._kernel(self.weights * rolls)])
        mass, moment = cv2.GaussianBlur(sums, (0, 0), PATH_BLUR, borderType=cv2.BORDER_CONSTANT)[pixels].T
        return np.abs(rolls - moment / np.maximum(mass, 1e-30))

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
def _merged(nodes: np.ndarray, weights: np.ndarray, rolls: int, shifts: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct nodes, each with the sum of its weights; and at weight 0, those within so many steps of them."""
    first, sides = bounds(nodes)
    places, count = np.zeros((sides[2] + 2, sides[1] + 2, sides[0] + 2), np.int32), 0
    found = np.empty((len(nodes) * (2 * shifts + 1) ** 2 * (2 * rolls + 1), 3), np.int64)
    sums = np.zeros(len(found))
    for i in range(len(nodes)):
        for pitch in range(nodes[i, 0] - shifts, nodes[i, 0] + shifts + 1):
            for yaw in range(nodes[i, 1] - shifts, nodes[i, 1] + shifts + 1):
                for roll in range(nodes[i, 2] - rolls, nodes[i, 2] + rolls + 1):
                    at = roll - first[2], yaw - first[1], pitch - first[0]  # the spare steps wrap around
                    if not places[at]:
                        found[count, 0], found[count, 1], found[count, 2] = pitch, yaw, roll
                        places[at] = count = count + 1
        sums[places[nodes[i, 2] - first[2], nodes[i, 1] - first[1], nodes[i, 0] - first[0]] - 1] += weights[i]
    return found[:count], sums[:count]
