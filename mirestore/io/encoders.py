"""Puts finished pixels in a PNG, JPEG, TIFF or DNG file, with the reference frame's profile and capture data."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from tifffile import DATATYPE, PHOTOMETRIC

from mirestore.io import exif
from mirestore.io.dng import TiffTag
from mirestore.model.response import SRGB_TO_XYZ

JPEG_QUALITY = 95  # above this, files grow fast and look no better
DENOMINATOR = 1_000_000  # of the fractions in DNG tags
CLASSIC_TIFF_BYTES = 2**32 - 2**25  # its offsets have 32 bits, and some room is left for the tags
D65 = 21  # EXIF's number for sRGB's white
_POINTER_NAMES = {IFD.Exif: "ExifTag", IFD.GPSInfo: "GPSTag"}

Metadata = dict[str, Any]


def _png(path: Path, pixels: np.ndarray, metadata: Metadata) -> None:
    blocks = {
        cv2.IMAGE_METADATA_EXIF: exif.of_result(metadata).tobytes().removeprefix(b"Exif\0\0"),
        cv2.IMAGE_METADATA_ICCP: _profile(pixels, metadata),
    }
    arrays = {kind: np.frombuffer(block, np.uint8) for kind, block in blocks.items() if block}
    blue_first = pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    # OpenCV, since Pillow cannot write 16-bit colour.
    encoded, data = cv2.imencodeWithMetadata(".png", blue_first, list(arrays), list(arrays.values()))
    if not encoded:
        raise OSError("the PNG encoder failed")
    path.write_bytes(data.data)


def _jpeg(path: Path, pixels: np.ndarray, metadata: Metadata) -> None:
    # Colour at full resolution: subsampling would throw restored detail away.
    options = {"quality": JPEG_QUALITY, "subsampling": "4:4:4"}
    tags, profile = exif.of_result(metadata), _profile(pixels, metadata)
    Image.fromarray(pixels).save(path, "JPEG", exif=tags, icc_profile=profile, **options)


def _tiff(path: Path, pixels: np.ndarray, metadata: Metadata) -> None:
    channels = np.atleast_3d(pixels).shape[2]
    # Further bands are labelled as unspecified, or viewers would take the first of them for alpha.
    is_rgb = channels in (3, 4)
    _write_tiff(
        path,
        pixels,
        metadata,
        [],
        photometric="rgb" if is_rgb else "minisblack",
        extrasamples=["unspecified"] * (channels - (3 if is_rgb else 1)) or None,
        iccprofile=_profile(pixels, metadata),
    )


def _dng(path: Path, pixels: np.ndarray, metadata: Metadata) -> None:
    channels = np.atleast_3d(pixels).shape[2]
    camera = exif.of_result(metadata)
    name = " ".join(camera[tag].strip("\0 ") for tag in (Tag.Make, Tag.Model) if tag in camera) or "mirestore"
    own: list[TiffTag] = [
        (Tag.DNGVersion, DATATYPE.BYTE, 4, (1, 4, 0, 0)),
        (Tag.DNGBackwardVersion, DATATYPE.BYTE, 4, (1, 1, 0, 0)),
        (Tag.UniqueCameraModel, DATATYPE.ASCII, 0, name.encode()),
        (Tag.WhiteLevel, DATATYPE.LONG, channels, (np.iinfo(pixels.dtype).max,) * channels),
    ]
    if channels == 3:
        own += _colour_tags(metadata)
    # The profile of a source DNG replaces the one that is made up from LibRaw's single matrix.
    tags = {tag[0]: tag for tag in (*own, *metadata.get("dng_profile", ()))}
    _write_tiff(path, pixels, metadata, list(tags.values()), photometric="rgb" if channels == 3 else "minisblack")
    # tifffile refuses to write linear RAW with one channel.
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(PHOTOMETRIC.LINEAR_RAW)


def _colour_tags(metadata: Metadata) -> list[TiffTag]:
    """The white balance and the matrix from XYZ to camera RGB. An unknown camera gets the primaries of sRGB."""
    to_xyz = SRGB_TO_XYZ @ metadata.get("colour_matrix", np.eye(3)) * metadata.get("daylight", 1)
    neutral = 1 / metadata.get("white_balance", np.ones(3))
    return [
        (Tag.ColorMatrix1, DATATYPE.SRATIONAL, 9, _fractions(np.linalg.inv(to_xyz))),
        (Tag.CalibrationIlluminant1, DATATYPE.SHORT, 1, D65),
        (Tag.AsShotNeutral, DATATYPE.RATIONAL, 3, _fractions(neutral)),
    ]


def _fractions(values: np.ndarray) -> tuple[int, ...]:
    return tuple(part for value in values.flat for part in (round(value * DENOMINATOR), DENOMINATOR))


def _profile(pixels: np.ndarray, metadata: Metadata) -> bytes | None:
    """The frame's ICC profile, if it is for the pixels' colour space. That of a CMYK file is not."""
    profile: bytes = metadata.get("icc_profile", b"")
    return profile if profile[16:20] == (b"GRAY" if pixels.ndim == 2 else b"RGB ") else None


def _write_tiff(path: Path, pixels: np.ndarray, metadata: Metadata, tags: list[TiffTag], **options: Any) -> None:
    """Write one page with `tags` and the capture data."""
    capture = exif.of_result(metadata)
    directories = {pointer: capture.get_ifd(pointer) for pointer in _POINTER_NAMES if pointer in capture}
    bigtiff = pixels.nbytes > CLASSIC_TIFF_BYTES
    offset_type = DATATYPE.LONG8 if bigtiff else DATATYPE.LONG
    tags = [
        *tags,
        (Tag.Orientation, DATATYPE.SHORT, 1, 1),
        *((tag, DATATYPE.ASCII, 0, capture[tag].encode()) for tag in exif.MAIN_TAGS if tag in capture),
        # Any offset inside the file will do until the directory is appended.
        *((_POINTER_NAMES[pointer], offset_type, 1, 16) for pointer in directories),
    ]
    tifffile.imwrite(
        path,
        pixels,
        byteorder="<",
        bigtiff=bigtiff,
        planarconfig="contig" if pixels.ndim == 3 else None,
        software=capture[Tag.Software],
        metadata=None,
        subfiletype=0,
        extratags=[(*tag, True) for tag in tags],
        **options,
    )
    _append_directories(path, directories)


def _append_directories(path: Path, directories: dict[IFD, dict[int, Any]]) -> None:
    """Add the EXIF and GPS directories, which tifffile cannot write, and point their tags at them."""
    with tifffile.TiffFile(path) as tiff:
        layout = tiff.tiff
        # The value is the last field of a tag's entry.
        slots = {key: tiff.pages.first.tags[key].offset + layout.tagsize - layout.offsetsize for key in directories}
    with path.open("r+b") as file:
        header = file.read(2 * layout.offsetsize)
        for pointer, entries in directories.items():
            directory = ImageFileDirectory_v2(header, group=pointer)
            directory.update(entries)
            end = file.seek(0, 2)
            start = file.seek(end + end % 2)  # directories start on even offsets
            file.write(directory.tobytes(start))
            file.seek(slots[pointer])
            file.write(struct.pack(layout.offsetformat, start))


ENCODERS: dict[str, Callable[[Path, np.ndarray, Metadata], None]] = {
    "PNG": _png,
    "JPEG": _jpeg,
    "TIFF": _tiff,
    "DNG": _dng,
}
