"""Numba kernels of the w step: its Hessian, and a quadratic program on the simplex."""

import numpy as np

from ..._runtime.compilation import compiled


@compiled
def bounds(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first corner and the sides of the box around some (n, 3) nodes."""
    assert len(nodes)
    first, sides = np.empty(3, np.int64), np.empty(3, np.int64)
    for axis in range(3):
        low = high = nodes[0, axis]
        for i in range(len(nodes)):
            low, high = min(low, nodes[i, axis]), max(high, nodes[i, axis])
        first[axis], sides[axis] = low, high + 1 - low
    return first, sides


@compiled
def pose_gram(nodes: np.ndarray, jacobians: np.ndarray, correlations: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Σ over patches of share × Bᵀ R B, from each patch's autocorrelation R and its shift for a lattice step.

    Shifts are linear in the pose, so an entry depends only on the difference of two nodes, and most repeat.
    """
    count, radius = len(nodes), correlations.shape[1] // 2
    sides, keys = bounds(nodes)[1], np.empty(count, np.int64)
    for i in range(count):
        keys[i] = (nodes[i, 0] * 2 * sides[1] + nodes[i, 1]) * 2 * sides[2] + nodes[i, 2]
    known = np.full(4 * sides[0] * sides[1] * sides[2], np.nan, np.float32)
    gram, patches = np.empty((count, count), np.float32), np.nonzero(shares)[0]
    for i in range(count):
        for j in range(count):
            key = np.uint64(abs(keys[i] - keys[j]))
            if np.isnan(known[key]):
                a, b, c = nodes[i, 0] - nodes[j, 0], nodes[i, 1] - nodes[j, 1], nodes[i, 2] - nodes[j, 2]
                total = 0.0
                for patch in patches:
                    row = radius + jacobians[patch, 0, 0] * a + jacobians[patch, 0, 1] * b + jacobians[patch, 0, 2] * c
                    col = radius + jacobians[patch, 1, 0] * a + jacobians[patch, 1, 1] * b + jacobians[patch, 1, 2] * c
                    if 0 <= row < 2 * radius and 0 <= col < 2 * radius:
                        top, left = np.uint32(row), np.uint32(col)
                        down, across, near = row - top, col - left, correlations[patch]
                        upper = near[top, left] + across * (near[top, left + 1] - near[top, left])
                        lower = near[top + 1, left] + across * (near[top + 1, left + 1] - near[top + 1, left])
                        total += shares[patch] * (upper + down * (lower - upper))
                known[key] = total
            gram[i, j] = known[key]
    return gram


@compiled
def product(gram: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """A symmetric matrix times a vector that is mostly 0, and is taken to be 0 beyond its end."""
    total = np.zeros(len(gram), np.float32)
    for i in range(len(vector)):
        if vector[i] != 0:
            row, factor = gram[i], np.float32(vector[i])
            for j in range(len(total)):
                total[j] += factor * row[j]
    return total


@compiled
def project_on_simplex(point: np.ndarray) -> np.ndarray:
    """The nearest non-negative vector with sum 1, by Michelot's method."""
    level, count = (point.sum() - 1) / len(point), len(point)
    while True:
        total, above = 0.0, 0
        for value in point:
            total += value * (value > level)
            above += value > level
        if above >= count or above == 0:
            return np.maximum(point - level, 0.0)
        level, count = (total - 1) / above, above


@compiled
def minimise_on_simplex(gram: np.ndarray, slope: np.ndarray, start: np.ndarray, iterations: int) -> np.ndarray:
    """Lower ½ dᵀ gram d + slopeᵀ d over w = start + d on the simplex: FISTA with backtracking and restarts."""
    weights, gradient = start.copy(), slope.copy()
    ahead, ahead_gradient = weights.copy(), gradient.copy()
    curvature, age = max(np.float64(gram[0, 0]), 1e-30), 0
    for _ in range(iterations):
        trial = project_on_simplex(ahead - ahead_gradient / curvature)
        effect = product(gram, trial - weights)
        trial_gradient, step = gradient + effect, trial - ahead
        length = (step * step).sum()
        if length < 1e-16:
            break
        bend = (step * (trial_gradient - ahead_gradient)).sum() / length
        if bend > curvature:
            curvature = 2 * bend
            continue
        age = 0 if (step * (trial - weights)).sum() < 0 else age + 1
        momentum = age / (age + 3)
        ahead = trial + momentum * (trial - weights)
        ahead_gradient = trial_gradient + momentum * effect
        weights, gradient = trial, trial_gradient
    return weights
