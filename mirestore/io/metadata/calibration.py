"""What a TIFF's pixels measure, carried to a result: ground coordinates, the size of a pixel, and units of values."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import DATATYPE, RESUNIT

from mirestore.io.frame import TRANSPOSE, Placement, Result

# A tag as tifffile writes it: code, type, count, value.
TiffTag = tuple[int | str, Any, int, Any]

PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, RPC = 33550, 33922, 34264, 50844
KEYS, KEY_NUMBERS, KEY_TEXTS, GDAL_METADATA, GDAL_NODATA = 34735, 34736, 34737, 42112, 42113
GEO_TYPES = dict.fromkeys((PIXEL_SCALE, TIE_POINTS, TRANSFORMATION, RPC, KEY_NUMBERS), DATATYPE.DOUBLE)
GEO_TYPES |= {KEYS: DATATYPE.SHORT, KEY_TEXTS: DATATYPE.ASCII, GDAL_METADATA: DATATYPE.ASCII}
PIXEL_IS_POINT = (1025, 0, 1, 2)  # the key that puts raster position 0 at the first pixel's centre, not its corner
RPC_OFFSETS, RPC_SCALES = slice(2, 4), slice(7, 9)  # each of rows, then columns
BAND_ROLES = ("scale", "offset", "unittype", "description")  # GDAL's other items include statistics, which go stale


@dataclass(frozen=True)
class Calibration:
    """What a file says of the size and the place of its pixels.

    Attributes
    ----------
    resolution : (float, float) or None
        Pixels to a unit, across and down.
    unit : int
        TIFF's ResolutionUnit.
    imagej_unit : str or None
        The unit, if ImageJ named it.
    ome_sizes : dict
        OME's PhysicalSizeX and PhysicalSizeY, and their units.
    geo : dict
        GeoTIFF's and GDAL's tags by code.
    """

    resolution: tuple[float, float] | None = None
    unit: int = RESUNIT.NONE
    imagej_unit: str | None = None
    ome_sizes: dict[str, Any] = field(default_factory=dict)
    geo: dict[int, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, file: tifffile.TiffFile, page: Any, flips: int) -> "Calibration":
        """That of a page, once `flips` have turned it upright."""
        imagej_unit = (file.imagej_metadata or {}).get("unit")
        resolution = None
        if page.resolutionunit != RESUNIT.NONE or imagej_unit:
            parts = [page.tags.valueof(name, (0, 0))[:2] for name in ("XResolution", "YResolution")]
            across, down = parts[::-1] if flips & TRANSPOSE else parts
            resolution = (across[0] / across[1], down[0] / down[1]) if all((*across, *down)) else None
        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels") if file.ome_metadata else None
        stated = {} if pixels is None else pixels.attrib
        sizes = {name: value for name, value in stated.items() if name.startswith(("PhysicalSizeX", "PhysicalSizeY"))}
        # Coordinates are of the stored rows and columns, and GIS programs never turn those.
        return cls(resolution, page.resolutionunit, imagej_unit, sizes, {} if flips else geo_tags(page))

    def for_values(self, gain: float, offset: float) -> "Calibration":
        """The same for a file whose values give the frames' counts by this gain and offset."""
        if GDAL_METADATA not in self.geo or (gain, offset) == (1, 0):
            return self
        items = ElementTree.fromstring(self.geo[GDAL_METADATA])
        for band in sorted({item.get("sample", "0") for item in items if item.get("role") != "description"}):
            stated = {item.get("role"): item for item in items if item.get("sample", "0") == band}
            scale, zero = (
                float(stated[role].text or usual) if role in stated else usual
                for role, usual in (("scale", 1.0), ("offset", 0.0))
            )
            for role, value in ("scale", scale * gain), ("offset", zero + scale * offset):
                if role not in stated:
                    stated[role] = ElementTree.SubElement(items, "Item", name=role.upper(), sample=band, role=role)
                stated[role].text = repr(float(value))
        return replace(self, geo=self.geo | {GDAL_METADATA: ElementTree.tostring(items, "unicode")})

    def for_differences(self) -> "Calibration":
        """The same for a file of differences between values, to which no offset applies."""
        if GDAL_METADATA not in self.geo:
            return self
        items = ElementTree.fromstring(self.geo[GDAL_METADATA])
        items[:] = [item for item in items if item.get("role") != "offset"]
        return replace(self, geo=self.geo | {GDAL_METADATA: ElementTree.tostring(items, "unicode")})

    def geo_entries(self) -> list[TiffTag]:
        """`geo` as tifffile writes it."""
        return [
            (code, DATATYPE.ASCII, 0, value.encode())
            if isinstance(value, str)
            else (code, GEO_TYPES[code], len(value), tuple(value))
            for code, value in self.geo.items()
        ]

    def tiff_options(self, pixels: np.ndarray) -> dict[str, Any]:
        """The keywords with which `tifffile.imwrite` states the size of a pixel."""
        options = {"resolution": self.resolution, "resolutionunit": self.unit} if self.resolution else {}
        if self.ome_sizes:
            ome, channels = tifffile.OmeXml(UUID="0" * 32), np.atleast_3d(pixels).shape[2]
            stored = (1, 1, 1, pixels.shape[0], pixels.shape[1], channels)
            ome.addimage(pixels.dtype, pixels.shape, stored, axes="YXS"[: pixels.ndim], **self.ome_sizes)
            options["description"] = ome.tostring(declaration=True).encode()
        elif self.imagej_unit:
            options["description"] = f"ImageJ=1.11a\nunit={self.imagej_unit}\n".encode()
        return options


def geo_tags(page: Any) -> dict[int, Any]:
    """The GeoTIFF tags of a page, and what GDAL says of its bands' values."""
    tags = {code: page.tags[code].value for code in GEO_TYPES if code in page.tags}
    tags = {code: value if isinstance(value, str) else np.ravel(value).tolist() for code, value in tags.items()}
    with suppress(KeyError, ElementTree.ParseError):
        items = ElementTree.fromstring(tags.pop(GDAL_METADATA))
        items[:] = [item for item in items if item.get("role") in BAND_ROLES]
        if len(items):
            tags[GDAL_METADATA] = ElementTree.tostring(items, "unicode")
    return tags


def of_result(result: Result) -> Calibration:
    """The reference frame's calibration, for the result's pixels."""
    source, place = result.metadata.get("calibration"), result.placement
    if source is None or place is None:
        return Calibration()
    return replace(
        source,
        resolution=source.resolution and tuple(place.scale * density for density in source.resolution),
        ome_sizes={
            name: value if name.endswith("Unit") else float(value) / place.scale
            for name, value in source.ome_sizes.items()
        },
        geo=_moved(source.geo, place),
    )


def _moved(tags: dict[int, Any], place: Placement) -> dict[int, Any]:
    """The tags with each raster position, which is (column, row), counted in the result's pixels."""
    tags, corner = dict(tags), np.array([place.left, place.top])
    keys = np.reshape(tags.get(KEYS, ()), (-1, 4)).tolist()
    to_centre = 0.5 / place.scale - 0.5  # from the centre of a frame's pixel to that of the first one within it
    start = corner + (to_centre if list(PIXEL_IS_POINT) in keys else 0)  # the result's position 0, in the frame's
    if TIE_POINTS in tags:
        points = np.reshape(tags[TIE_POINTS], (-1, 6))
        if PIXEL_SCALE in tags and len(points) == 1:
            # Many readers take a lone tie point to be at position 0.
            points[0, 3:5] += (start - points[0, :2]) * tags[PIXEL_SCALE][:2] * [1, -1]
            points[0, :2] = 0
        else:
            points[:, :2] = (points[:, :2] - start) * place.scale
        tags[TIE_POINTS] = points.ravel().tolist()
    if PIXEL_SCALE in tags:
        across, down, *height = tags[PIXEL_SCALE]
        tags[PIXEL_SCALE] = [across / place.scale, down / place.scale, *height]
    if TRANSFORMATION in tags:
        to_frame = np.diag([1 / place.scale, 1 / place.scale, 1, 1])
        to_frame[:2, 3] = start
        tags[TRANSFORMATION] = (np.reshape(tags[TRANSFORMATION], (4, 4)) @ to_frame).ravel().tolist()
    if RPC in tags:  # it always counts from the first pixel's centre
        numbers = np.array(tags[RPC])
        numbers[RPC_OFFSETS] = (numbers[RPC_OFFSETS] - corner[::-1] - to_centre) * place.scale
        numbers[RPC_SCALES] *= place.scale
        tags[RPC] = numbers.tolist()
    return tags
