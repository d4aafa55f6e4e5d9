"""The factors of the forward model, each a linear map with an exact adjoint.

Images have their channels first, and operators keep the float type of their input. An array of another shape
raises `InputError`.
"""

from .base import LinearOperator, dot_test
from .differences import Differences
from .filter_flow import Cells, FilterFlow, FilterFlowOfWeights
from .poses import Camera, PoseBasis, Shake
from .sensor import Sensor
from .tiling import Tiling
from .warp import Warp

__all__ = [
    "Camera",
    "Cells",
    "Differences",
    "FilterFlow",
    "FilterFlowOfWeights",
    "LinearOperator",
    "PoseBasis",
    "Sensor",
    "Shake",
    "Tiling",
    "Warp",
    "dot_test",
]
