"""The line of Algorithm 1 that joins the patches: one frame's pose weights, from the derivatives of their kernels."""

from typing import NamedTuple

import numpy as np

from ..._runtime.compilation import compiled
from ...operators.poses import transfer_poses
from ._simplex import minimise_on_simplex, pose_gram, product
from .lattice import MOST_POSES, NEIGHBOURS, merged, stray_rolls

NEW_POSES = 100  # candidates that may join the support in one step, the steepest first
SIMPLEX_ITERATIONS = 25


class Pace(NamedTuple):
    """How the w step goes. The default is the paper's.

    Attributes
    ----------
    overshoot, momentum : float
        x follows w, and takes back much of each step. These anticipate that.
    roll_cost, stray_cost : float
        For each observed value, of a step in roll from the mean, and from the path's own at that pitch and yaw.
    """

    overshoot: float = 1.0
    momentum: float = 0.0
    roll_cost: float = 0.0
    stray_cost: float = 0.0


class Derivatives(NamedTuple):
    """Of the w step's cost. Arrays lead with the patch."""

    gradients: np.ndarray  # by its kernel
    correlations: np.ndarray  # the Hessian, as a function of the shift between two poses
    precision: np.ndarray  # a factor on both
    coverage: np.ndarray  # a further one on the Hessian
    jacobians: np.ndarray  # from a node to its shift
    observed: float  # the number of values


@compiled
def update_weights(
    nodes: np.ndarray, weights: np.ndarray, last_step: np.ndarray, limits: np.ndarray, cost: Derivatives, pace: Pace
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """w_l ← argmin ‖y_l − H_l(w) x‖² + Σ_i z_il ‖h_il(w)‖² on the simplex, by a Newton step.

    It takes and returns the fields of a `Support`, and also returns the relative change of the kernels. The poses next
    to those with weight may join, unless a row of the (n, 3) `limits` takes them beyond ±1.
    """
    count, turning = len(nodes), len(cost.precision) >= 4  # fewer patches cannot tell a roll from a shift
    nodes, weights = merged(nodes, weights, NEIGHBOURS if turning else NEIGHBOURS[:9])
    poses, slopes = nodes.astype(np.float64), np.zeros(len(nodes), np.float32)
    transfer_poses(slopes, cost.gradients, poses, cost.jacobians, cost.precision.reshape(-1, 1), np.bool_(False))
    rolls = np.abs(poses[:, 2] - np.sum(weights * poses[:, 2]))
    slopes = slopes + cost.observed * (pace.roll_cost * rolls + pace.stray_cost * stray_rolls(nodes, weights))
    slopes -= np.sum(slopes * weights)

    chosen = _steepest(poses, slopes, count, limits)
    nodes, weights = nodes[chosen], weights[chosen]
    gram = pose_gram(nodes, cost.jacobians, cost.correlations, cost.precision * cost.coverage)
    slopes = pace.overshoot * slopes[chosen] - pace.momentum * product(gram, last_step)
    best = minimise_on_simplex(gram, slopes, weights, SIMPLEX_ITERATIONS)
    step, kept = best - weights, np.nonzero(best > 1e-7)[0]
    change = np.sum(step * product(gram, step)) / max(np.sum(best * product(gram, best)), 1e-30)
    return nodes[kept], best[kept] / best[kept].sum(), step[kept], np.sqrt(max(change, 0))


@compiled
def _steepest(poses: np.ndarray, slopes: np.ndarray, count: int, limits: np.ndarray) -> np.ndarray:
    """The first `count` poses, and the best of the others that lie within the limits."""
    ranks = slopes.copy()
    for i, k in np.ndindex(len(poses), len(limits)):
        if abs(limits[k, 0] * poses[i, 0] + limits[k, 1] * poses[i, 1] + limits[k, 2] * poses[i, 2]) > 1:
            ranks[i] = np.inf
    ranks[:count] = -np.inf
    most = max(count, min(count + max(NEW_POSES, count // 2), MOST_POSES, int(np.sum(ranks < np.inf))))
    return np.nonzero(ranks <= np.partition(ranks, most - 1)[most - 1])[0][:most]
