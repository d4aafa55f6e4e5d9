"""Files in and out: pictures, stacks, RAW and video."""

from mirestore.io.development import develop
from mirestore.io.reading import load, read
from mirestore.io.replacing import check_replaceable
from mirestore.io.writing import check_not_input, check_output, write

__all__ = ["check_not_input", "check_output", "check_replaceable", "develop", "load", "read", "write"]
