"""Reads HEIC and HEIF."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif

from mirestore.io import exif
from mirestore.io.formats import Frame, Header, split_alpha


def probe(path: Path) -> Header:
    images = _images(path)
    columns, rows = images[0].size
    return Header((rows, columns, 3), count=len(images))


def decode(path: Path, indices: range) -> Iterator[Frame]:
    images = _images(path)
    for index in indices:
        image = images[index]
        # libheif turns the picture upright. The EXIF orientation only repeats that, and must not be applied.
        pixels = np.array(image)
        pixels, valid = split_alpha(pixels) if image.has_alpha else (pixels, None)
        facts = exif.capture_data(exif.parse(image.info.get("exif")), pixels.shape)
        yield Frame(pixels, valid, metadata=facts | {"icc_profile": image.info.get("icc_profile")})


def _images(path: Path) -> list[pillow_heif.HeifImage]:
    """The main picture, and any others of its size, which make it a burst. None is decoded yet."""
    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    return [image for image in file if image.size == file.size]
