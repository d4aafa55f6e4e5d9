"""Numba kernels for a smooth field of 2-vectors u on a grid:

minimise  Σ_p ( u_pᵀ M_p u_p − 2 b_pᵀ u_p )  +  Σ_pq t_pq ‖u_p − u_q‖²

`system` is (rows + 2, columns + 2, 7), with a border of zeros: M's three entries, b, and the ties t down and right.
"""

import numpy as np

from .._runtime.compilation import compiled, inlined


@inlined
def _balance(system: np.ndarray, field: np.ndarray, i: int, j: int) -> tuple[float, float, float, float]:
    """A node's two diagonal entries, and its two residuals."""
    up, down, left, right = system[i - 1, j, 5], system[i, j, 5], system[i, j - 1, 6], system[i, j, 6]
    a, b, c = system[i, j, 0], system[i, j, 1], system[i, j, 2]
    u, v, ties = field[i, j, 0], field[i, j, 1], up + down + left + right
    near_u = (
        up * field[i - 1, j, 0] + down * field[i + 1, j, 0] + left * field[i, j - 1, 0] + right * field[i, j + 1, 0]
    )
    near_v = (
        up * field[i - 1, j, 1] + down * field[i + 1, j, 1] + left * field[i, j - 1, 1] + right * field[i, j + 1, 1]
    )
    first, second = system[i, j, 3] + near_u - (a + ties) * u - b * v, system[i, j, 4] + near_v - (c + ties) * v - b * u
    return a + ties, c + ties, first, second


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

    Its steps overstate the roughness of the smooth correction that they stand for, so the ties are weakened.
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
