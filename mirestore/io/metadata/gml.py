"""The coordinates that a JPEG 2000 file gives as GML, as Sentinel-2's do, in the tags of a GeoTIFF."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mirestore.io.metadata.calibration import KEYS, PIXEL_SCALE, TIE_POINTS, TRANSFORMATION

# GML gives numbers in each system's own order of axes, which takes a database to know. These have east first.
EAST_FIRST = {*range(32601, 32661), *range(32701, 32761), 3857}  # the zones of UTM, and web maps
LATITUDE_FIRST = 4326
MODEL_TYPE, RASTER_TYPE, GEOGRAPHIC_SYSTEM, PROJECTED_SYSTEM = 1024, 1025, 2048, 3072  # GeoTIFF's keys
PROJECTED, GEOGRAPHIC, PIXEL_IS_AREA = 1, 2, 1


def geo_tags(document: bytes) -> dict[int, Any] | None:
    """The tags of the document's grid; None if it is damaged, or is in a system that is not known."""
    try:
        grid = ElementTree.fromstring(document.rstrip(b"\0")).find(".//{*}RectifiedGrid")
        if grid is None:
            return None
        origin = _numbers(grid.findtext(".//{*}origin//{*}pos") or grid.findtext(".//{*}origin//{*}coordinates"))
        across, down = (_numbers(vector.text) for vector in grid.iterfind("{*}offsetVector"))
        (code,) = {_epsg_code(part.attrib["srsName"]) for part in grid.iter() if "srsName" in part.attrib}
    except (ElementTree.ParseError, ValueError):
        return None
    if code == LATITUDE_FIRST:
        origin, across, down = origin[::-1], across[::-1], down[::-1]
    elif code not in EAST_FIRST:
        return None
    kind, system = (GEOGRAPHIC, GEOGRAPHIC_SYSTEM) if code == LATITUDE_FIRST else (PROJECTED, PROJECTED_SYSTEM)
    keys = {KEYS: [1, 1, 0, 3, MODEL_TYPE, 0, 1, kind, RASTER_TYPE, 0, 1, PIXEL_IS_AREA, system, 0, 1, code]}
    corner = origin - (across + down) / 2  # the origin is the first pixel's centre
    if across[1] == down[0] == 0 and down[1] < 0 < across[0]:
        return keys | {PIXEL_SCALE: [across[0], -down[1], 0], TIE_POINTS: [0, 0, 0, *corner, 0]}
    matrix = np.diag([0.0, 0.0, 0.0, 1.0])
    matrix[:2, [0, 1, 3]] = np.transpose([across, down, corner])
    return keys | {TRANSFORMATION: matrix.ravel().tolist()}


def _numbers(text: str | None) -> np.ndarray:
    return np.array((text or "").replace(",", " ").split(), float).reshape(2)


def _epsg_code(name: str) -> int:
    """That of a URN or a URL; else 0. The short form, as in "EPSG:4326", leaves the order of axes open."""
    found = re.search(r"crs[:/]EPSG[:/].*?(\d+)$", name)
    return int(found[1]) if found else 0
