"""The bytes of a PNG, JPEG, TIFF or DNG file, with the reference frame's profile, capture data and calibration."""

import struct
import zlib
from io import BytesIO
from typing import Any

import cv2
import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from tifffile import DATATYPE, PHOTOMETRIC

from mirestore.io.frame import Result
from mirestore.io.metadata import calibration, exif, exif_block
from mirestore.io.metadata.calibration import TiffTag
from mirestore.io.metadata.dng_colour import LATER_PROFILE_CODES
from mirestore.model.response import SRGB_TO_XYZ

JPEG_QUALITY = 95  # above this, files grow fast and look no better
DENOMINATOR = 1_000_000  # of the fractions in DNG tags
CLASSIC_TIFF_BYTES = 2**32 - 2**25  # its offsets have 32 bits, and some room is left for the tags
PNG_HEADER_BYTES = 33  # the signature and the chunk that has to come first
D65 = 21  # EXIF's number for sRGB's white
_POINTER_NAMES: dict[int, str] = {IFD.Exif: "ExifTag", IFD.GPSInfo: "GPSTag"}


def png(result: Result) -> bytes:
    pixels = result.pixels
    blue_first = pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]
    # OpenCV, since Pillow cannot write 16-bit colour.
    encoded, array = cv2.imencode(".png", blue_first)
    if not encoded:
        raise OSError("the PNG encoder failed")
    # Added here, since libpng fails on profiles that every colour engine reads.
    chunks = _png_chunk(b"eXIf", bytes(exif.of_result(result, standalone=True)).removeprefix(exif_block.PREFIX))
    if profile := _profile(result):
        chunks += _png_chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))
    return b"".join([array[:PNG_HEADER_BYTES].data, chunks, array[PNG_HEADER_BYTES:].data])


def _png_chunk(kind: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def jpeg(result: Result) -> bytes:
    # Colour at full resolution: subsampling would throw restored detail away.
    options = {"quality": JPEG_QUALITY, "subsampling": "4:4:4"}
    file, tags = BytesIO(), bytes(exif.of_result(result, standalone=True))
    Image.fromarray(result.pixels).save(file, "JPEG", exif=tags, icc_profile=_profile(result), **options)
    return file.getvalue()


def tiff(result: Result) -> bytes:
    # Further bands are labelled as unspecified, or viewers would take the first of them for alpha.
    is_rgb = result.channels in (3, 4)
    measures = calibration.of_result(result)
    tags = measures.geo_entries()
    if (no_data := result.metadata.get("no_data")) is not None and measures.geo:
        tags.append((calibration.GDAL_NODATA, DATATYPE.ASCII, 0, repr(no_data.item())))
    return _tiff_page(
        result,
        tags,
        photometric="rgb" if is_rgb else "minisblack",
        extrasamples=["unspecified"] * (result.channels - (3 if is_rgb else 1)) or None,
        iccprofile=_profile(result),
        **measures.tiff_options(result.pixels),
    ).getvalue()


def dng(result: Result) -> bytes:
    channels, profile = result.channels, result.metadata.get("dng_profile", ())
    camera = exif_block.Block.parse(result.metadata.get("exif"))
    name = b" ".join(filter(None, map(camera.value, (Tag.Make, Tag.Model)))).strip() or b"mirestore"
    version = 6 if any(tag[0] in LATER_PROFILE_CODES for tag in profile) else 4
    own: list[TiffTag] = [
        (Tag.DNGVersion, DATATYPE.BYTE, 4, (1, version, 0, 0)),
        (Tag.DNGBackwardVersion, DATATYPE.BYTE, 4, (1, 4 if result.pixels.dtype.kind == "f" else 1, 0, 0)),
        (Tag.UniqueCameraModel, DATATYPE.ASCII, 0, name),
        (Tag.WhiteLevel, DATATYPE.LONG, channels, (int(result.white),) * channels),
    ]
    if channels == 3:
        own += _colour_tags(result.metadata)
    # The profile of a source DNG replaces the one that is made up from LibRaw's single matrix.
    tags = {tag[0]: tag for tag in (*own, *profile)}
    if (headroom := result.metadata.get("headroom", 1)) > 1:
        stops, unit = tags[Tag.BaselineExposure][3] if Tag.BaselineExposure in tags else (0, 1)
        exposure = _fractions(np.array([stops / unit + np.log2(headroom)]))
        tags[Tag.BaselineExposure] = Tag.BaselineExposure, DATATYPE.SRATIONAL, 1, exposure
    file = _tiff_page(result, list(tags.values()), photometric="rgb" if channels == 3 else "minisblack")
    # tifffile refuses to write linear RAW with one channel.
    with tifffile.TiffFile(file, offset=0) as written:
        written.pages.first.tags["PhotometricInterpretation"].overwrite(PHOTOMETRIC.LINEAR_RAW)
    return file.getvalue()


def _colour_tags(metadata: dict[str, Any]) -> list[TiffTag]:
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


def _profile(result: Result) -> bytes | None:
    """The frame's ICC profile, if it is for the pixels' colour space."""
    profile: bytes = result.metadata.get("icc_profile", b"")
    return profile if profile[16:20] == (b"GRAY" if result.channels == 1 else b"RGB ") else None


def _tiff_page(result: Result, tags: list[TiffTag], **options: Any) -> BytesIO:
    """A file of one page, with `tags` and the capture data."""
    pixels, capture, file = result.pixels, exif.of_result(result, standalone=False), BytesIO()
    bigtiff = pixels.nbytes > CLASSIC_TIFF_BYTES
    offset_type = DATATYPE.LONG8 if bigtiff else DATATYPE.LONG
    tags = [
        *tags,
        (Tag.Orientation, DATATYPE.SHORT, 1, 1),
        *((tag, DATATYPE.ASCII, 0, capture.value(tag)) for tag in exif.MAIN_TAGS if tag in capture.main),
        # Any offset inside the file will do until the directory is appended.
        *((_POINTER_NAMES[pointer], offset_type, 1, 16) for pointer in capture.linked),
    ]
    tifffile.imwrite(
        file,
        pixels,
        byteorder="<",
        bigtiff=bigtiff,
        planarconfig="contig" if pixels.ndim == 3 else None,
        software=result.software,
        metadata=None,
        subfiletype=0,
        extratags=[(*tag, True) for tag in tags],
        **options,
    )
    _append_directories(file, capture.linked)
    return file


def _append_directories(file: BytesIO, directories: dict[int, exif_block.Tags]) -> None:
    """Add the EXIF and GPS directories, which tifffile cannot write, and point their tags at them."""
    with tifffile.TiffFile(file, offset=0) as written:
        layout = written.tiff
        # The value is the last field of a tag's entry.
        slots = {key: written.pages.first.tags[key].offset + layout.tagsize - layout.offsetsize for key in directories}
    file.seek(0)
    header = file.read(2 * layout.offsetsize)
    for pointer, tags in directories.items():
        end = file.seek(0, 2)
        start = file.seek(end + end % 2)  # directories start on even offsets
        file.write(exif_block.pack(tags, start, group=pointer, header=header))
        file.seek(slots[pointer])
        file.write(struct.pack(layout.offsetformat, start))
