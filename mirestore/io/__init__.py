"""Files in and out."""

from mirestore.burst import as_burst as load

__all__ = ["load"]
