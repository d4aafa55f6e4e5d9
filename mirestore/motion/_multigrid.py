"""Numba kernels for a smooth field of 2-vectors u on a grid:

minimise  Σ_p ( u_pᵀ M_p u_p − 2 b_pᵀ u_p )  +  Σ_pq t_pq ‖u_p − u_q‖²,  with edge weights t

`system` is (rows + 2, columns + 2, 7), with a border of zeros: M's three entries, b, and t down and right.
"""

import numpy as np

from .._runtime.compilation import compiled, inlined


@inlined
def _balance(system: np.ndarray, field: np.ndarray, i: int, j: int) -> tuple[float, float, float, float]:
    """A node's two diagonal entries, and its two residuals."""
    up, down, left, right = system[i - 1, j, 5], system[i, j, 5], system[i, j - 1, 6], system[i, j, 6]
    a, b, c = system[i, j, 0], system[i, j, 1], system[i, j, 2]
    u, v, edges = field[i, j, 0], field[i, j, 1], up + down + left + right
    near_u = (
        up * field[i - 1, j, 0] + down * field[i + 1, j, 0] + left * field[i, j - 1, 0] + right * field[i, j + 1, 0]
    )
    near_v = (
        up * field[i - 1, j, 1] + down * field[i + 1, j, 1] + left * field[i, j - 1, 1] + right * field[i, j + 1, 1]
    )
    first, second = (
        system[i, j, 3] + near_u - (a + edges) * u - b * v,
        system[i, j, 4] + near_v - (c + edges) * v - b * u,
    )
    return a + edges, c + edges, first, second


@compiled
def block_moments(regressors: np.ndarray, residual: np.ndarray, weights: np.ndarray, side: int) -> np.ndarray:
    """The weighted means of aa, ab, bb, ar, br and rr over square blocks. The last ones are filled up with zeros."""
    rows, columns = residual.shape
    moments, sums = np.zeros((6, -(-rows // side), -(-columns // side))), np.empty((6, columns), np.float32)
    for block in range(moments.shape[1]):
        sums[:] = 0
        for row in range(block * side, min(rows, (block + 1) * side)):
            lines, weight = (regressors[0, row], regressors[1, row], residual[row]), weights[row]
            for k, (first, second) in enumerate(((0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2))):
                total, one, other = sums[k], lines[first], lines[second]
                for i in range(columns):
                    total[i] += weight[i] * one[i] * other[i]
        for k, across in np.ndindex(6, moments.shape[2]):
            for i in range(across * side, min(columns, (across + 1) * side)):
                moments[k, block, across] += sums[k, i] / side**2
    return moments


@compiled
def slope_votes(field: np.ndarray, down: int, across: int) -> np.ndarray:
    """Three planes: a weight that passes over jumps of over a unit, and the field's two differences times it."""
    votes = np.zeros((3, len(field) - 2, field.shape[1] - 2), np.float32)
    for i in range(1, len(field) - 1 - down):
        for j in range(1, field.shape[1] - 1 - across):
            u, v = field[i + down, j + across, 0] - field[i, j, 0], field[i + down, j + across, 1] - field[i, j, 1]
            weight = 1 / (1 + (u * u + v * v) ** 2)
            votes[0, i - 1, j - 1], votes[1, i - 1, j - 1], votes[2, i - 1, j - 1] = weight, weight * u, weight * v
    return votes


@compiled
def weigh_edges(
    system: np.ndarray, field: np.ndarray, across: int, votes: np.ndarray, smoothness: float, step: float
) -> None:
    """Set the edge weights along one axis, and add their gradient towards the slope that the smoothed `votes` give."""
    down = 1 - across
    for i in range(1, len(field) - 1 - down):
        for j in range(1, field.shape[1] - 1 - across):
            share = 1 / (votes[0, i - 1, j - 1] + 1e-6)
            slopes, square = (votes[1, i - 1, j - 1] * share, votes[2, i - 1, j - 1] * share), 0.0
            for k in range(2):
                square += (field[i + down, j + across, k] - field[i, j, k] - slopes[k]) ** 2
            system[i, j, 5 + across] = strength = smoothness / (1 + square / step**2)
            for k in range(2):
                system[i + down, j + across, 3 + k] += strength * slopes[k]
                system[i, j, 3 + k] -= strength * slopes[k]


@compiled
def refine(system: np.ndarray, coarse: np.ndarray, field: np.ndarray) -> None:
    """Add the correction that the problem of `coarsen` gave, and relax."""
    for i in range(1, len(field) - 1):
        for j in range(1, field.shape[1] - 1):
            for k in range(2):
                field[i, j, k] += coarse[(i + 1) // 2, (j + 1) // 2, k]
    relax(system, field)


@compiled
def relax(system: np.ndarray, field: np.ndarray) -> None:
    """Two red-black Gauss-Seidel sweeps."""
    for colour in range(4):
        for i in range(1, len(field) - 1):
            for j in range(1 + (i + colour) % 2, field.shape[1] - 1, 2):
                a, c, first, second = _balance(system, field, i, j)
                b = system[i, j, 1]
                inverse = 1 / (a * c - b * b + 1e-60)
                field[i, j, 0] += (c * first - b * second) * inverse
                field[i, j, 1] += (a * second - b * first) * inverse


@compiled
def coarsen(system: np.ndarray, field: np.ndarray, coarse: np.ndarray) -> None:
    """Add up the problem for a correction that is constant on squares of four nodes.

    Its steps overstate the roughness of the smooth correction that they stand for, so the edges are weakened.
    """
    for i in range(1, len(field) - 1):
        for j in range(1, field.shape[1] - 1):
            _, _, first, second = _balance(system, field, i, j)
            row, column = (i + 1) // 2, (j + 1) // 2
            for k in range(3):
                coarse[row, column, k] += system[i, j, k]
            coarse[row, column, 3] += first
            coarse[row, column, 4] += second
            coarse[row, column, 5] += 0.65 * (1 - i % 2) * system[i, j, 5]
            coarse[row, column, 6] += 0.65 * (1 - j % 2) * system[i, j, 6]
