"""The blind solver of Zhang and Carin, and the non-blind step that follows it."""

from typing import TYPE_CHECKING

from .._runtime.lazy import loader

# A whole method stands above this package, beside `pipeline`. Only its public name is here.
_HOMES = {"zhang_carin": "baseline"}

if TYPE_CHECKING:
    from ..baseline import zhang_carin as zhang_carin
else:
    __all__, __getattr__ = list(_HOMES), loader("mirestore", _HOMES)
