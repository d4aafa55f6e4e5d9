"""One sharp picture from several shaken, misaligned, noisy or low-resolution shots."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package does not wait for Numba or OpenCV.
_HOMES = {
    "Burst": "burst",
    "ForwardModel": "model.forward",
    "InputError": "errors",
    "RestorationWarning": "errors",
    "SelfSupervisedLoss": "loss",
    "compare": "evaluation.compare",
    "develop": "io",
    "fit": "pipeline",
    "read": "io",
    "restore": "pipeline",
    "restore_video": "video.restoring",
    "simulate": "evaluation.simulation",
    "write": "io",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
