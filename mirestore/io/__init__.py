"""Files in and out: pictures, stacks, RAW and video."""

from mirestore.io.clip import Clip
from mirestore.io.clip_writing import write_video
from mirestore.io.development import develop
from mirestore.io.reading import load, read
from mirestore.io.replacing import check_replaceable
from mirestore.io.writing import check_not_input, check_output, write

__all__ = [
    "Clip",
    "check_not_input",
    "check_output",
    "check_replaceable",
    "develop",
    "load",
    "read",
    "write",
    "write_video",
]
