"""One sharp picture from several shaken, misaligned, noisy or low-resolution shots."""

from typing import TYPE_CHECKING

from ._runtime.lazy import loader

__version__ = "0.3.0"

_HOMES = {
    "Burst": "burst",
    "ForwardModel": "model.forward",
    "InputError": "errors",
    "RestorationWarning": "errors",
    "SelfSupervisedLoss": "loss",
    "align": "aligning",
    "compare": "evaluation.compare",
    "develop": "io",
    "fit": "pipeline",
    "operators": "operators",
    "read": "io",
    "restore": "pipeline",
    "restore_video": "video.restoring",
    "simulate": "evaluation.simulation",
    "solvers": "solvers",
    "uncertainty": "pipeline",
    "write": "io",
}

if TYPE_CHECKING:  # editors and type checkers run nothing, so they need the same names as imports
    from . import operators as operators
    from . import solvers as solvers
    from .aligning import align as align
    from .burst import Burst as Burst
    from .errors import InputError as InputError
    from .errors import RestorationWarning as RestorationWarning
    from .evaluation.compare import compare as compare
    from .evaluation.simulation import simulate as simulate
    from .io import develop as develop
    from .io import read as read
    from .io import write as write
    from .loss import SelfSupervisedLoss as SelfSupervisedLoss
    from .model.forward import ForwardModel as ForwardModel
    from .pipeline import fit as fit
    from .pipeline import restore as restore
    from .pipeline import uncertainty as uncertainty
    from .video.restoring import restore_video as restore_video
else:
    __all__, __getattr__ = list(_HOMES), loader(__name__, _HOMES)


def __dir__() -> list[str]:
    return list(_HOMES)
