"""Reads TIFF: any depth, planar or not, one page or a stack."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from mirestore.burst import has_alpha
from mirestore.io import exif
from mirestore.io.formats import Frame, Header, RefusedError, exif_flips, orient, split_alpha

# tifffile's letters for axes: rows, columns and samples; and time, a plain sequence of pages, and no label.
PIXEL_AXES, FRAME_AXES = "YXS", "TIQ"
NOT_FRAMES = {"C": "channels", "Z": "depths", "E": "wavelengths"}
PICTURES = {PHOTOMETRIC[name] for name in ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED")}


def probe(path: Path) -> Header:
    with TiffFile(path) as file:
        pages = _pages(file)
        _check_whole(file)
        layouts = [page.keyframe for page in pages]
        largest = max(layouts, key=lambda layout: layout.size)
        shape = (largest.imagelength, largest.imagewidth, largest.samplesperpixel)
        return Header(shape, count=len(pages), software=layouts[0].software)


def decode(path: Path, indices: range) -> Iterator[Frame]:
    with TiffFile(path) as file:
        pages = _pages(file)
        for index in indices:
            layout = pages[index].keyframe
            frame = _frame(pages[index].asarray(), layout)
            frame.metadata = capture_data(path, frame.pixels.shape) | {"icc_profile": layout.iccprofile}
            yield frame


def capture_data(path: Path, size: tuple[int, ...], known: dict[int, Any] | None = None) -> dict[str, Any]:
    """`exif.capture_data` of a TIFF, or of a RAW file that is laid out as one."""
    tags = Image.Exif()
    with path.open("rb") as file:
        try:
            tags.load_from_fp(file)
        except exif.MALFORMED:
            tags = Image.Exif()
        return exif.capture_data(tags, size, known)


def _pages(file: TiffFile) -> list[Any]:
    """The pages that are frames, thumbnails aside."""
    stacks = [series for series in file.series if not series.keyframe.is_reduced]
    if not stacks:
        raise RefusedError("it holds no picture")
    for series in stacks:
        paged = [axis for axis, n in zip(series.axes, series.shape, strict=True) if n > 1 and axis not in PIXEL_AXES]
        if len(paged) > 1 or (paged and paged[0] not in FRAME_AXES):
            what = " and ".join(NOT_FRAMES[axis] for axis in paged if axis in NOT_FRAMES) or "another kind of series"
            raise RefusedError(f"its pages are {what} (axes {series.axes}), not frames in time")
        if series.is_multifile or len(series) * series.keyframe.size != series.size:
            raise RefusedError("it does not have a page of its own for each frame")
    return [page for series in stacks for page in series]


def _check_whole(file: TiffFile) -> None:
    """Refuse a stack that was cut short, of which tifffile would give the first pages without complaint."""
    last = file.pages[-1]
    file.filehandle.seek(file.pages.next_page_offset or 0)
    (link,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    end = max(start + length for start, length in zip(last.dataoffsets, last.databytecounts, strict=True))
    if max(link + 1, end) > file.filehandle.size:
        raise RefusedError("it is truncated")


def _frame(pixels: np.ndarray, layout: Any) -> Frame:
    # tifffile gives JPEG-compressed YCbCr as RGB.
    if layout.photometric not in PICTURES and layout.compression != COMPRESSION.JPEG:
        raise RefusedError(f"its colour model, {PHOTOMETRIC(layout.photometric).name}, is not supported")
    if pixels.dtype.kind == "c":
        raise RefusedError("it holds complex numbers")
    pixels = pixels.reshape(layout.shape)
    if "S" in layout.axes:
        pixels = np.moveaxis(pixels, layout.axes.index("S"), -1)
    pixels, valid = _masked(orient(pixels, exif_flips(layout.tags.valueof("Orientation"))), layout)

    if layout.photometric == PHOTOMETRIC.PALETTE:
        # Colour maps have 16 bits, though most were made from 8.
        colours = layout.colormap.T
        colours = colours if (colours % 257).any() else (colours // 257).astype(np.uint8)
        return Frame(colours[pixels.astype(np.intp)], valid)

    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8)
    if pixels.dtype.kind != "u":
        return Frame(pixels, valid)
    white = 2 ** int(np.max(layout.bitspersample)) - 1
    if layout.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = white - pixels
    if layout.photometric == PHOTOMETRIC.SEPARATED:
        light = 1 - pixels.astype(np.float32) / white
        pixels = np.rint(light[..., :3] * light[..., 3:4] * white).astype(pixels.dtype)
    if white < 255:
        return Frame(pixels * (255 // white), valid)
    return Frame(pixels, valid, levels=(0.0, float(white)))


def _masked(pixels: np.ndarray, layout: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The pixels without alpha, and those of them that are neither transparent nor marked as holding no data."""
    last = layout.extrasamples[-1] if layout.extrasamples else None
    if last == EXTRASAMPLE.ASSOCALPHA:
        return _unmultiplied(pixels)
    # Many writers label any fourth band as alpha, so the values have to agree before a band is dropped.
    if last == EXTRASAMPLE.UNASSALPHA and (has_alpha([pixels]) or not pixels[..., -1].any()):
        return split_alpha(pixels)
    if "GDAL_NODATA" in layout.tags:
        missing = np.isnan(pixels) if np.isnan(layout.nodata) else pixels == layout.nodata
        return pixels, np.logical_not(np.atleast_3d(missing).any(axis=2))
    return pixels, None


def _unmultiplied(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
    alpha = pixels[..., -1:]
    plain = pixels * (opaque / np.where(alpha > 0, alpha, opaque))
    if pixels.dtype.kind != "f":
        plain = np.rint(plain).clip(max=opaque)
    return split_alpha(plain.astype(pixels.dtype))
