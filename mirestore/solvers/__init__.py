"""The blind solver of Zhang and Carin, and the non-blind step that follows it."""

from typing import TYPE_CHECKING

from .._runtime.lazy import loader

# Loaded on first use, since calibration imports this package, and the whole algorithm needs calibration.
_HOMES = {"zhang_carin": "zhang2014"}

if TYPE_CHECKING:
    from .zhang2014 import zhang_carin as zhang_carin
else:
    __all__, __getattr__ = list(_HOMES), loader(__name__, _HOMES)
