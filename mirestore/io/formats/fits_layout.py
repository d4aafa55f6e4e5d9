"""What the planes and the extensions of a FITS file are: frames, colours, or the chips of one camera."""

import re
from typing import Any

import numpy as np
from astropy.io import fits

from mirestore.io.frame import RefusedError
from mirestore.io.metadata import fits_cards

CHIP_CARDS = ("CCDCHIP", "DETECTOR", "CCDNUM", "CCDNAME", "CCDID", "CHIPID", "CHIP", "DET_ID", "AMPNAME", "DETSEC")
CHIP_NAMES = re.compile(r"(CCD|CHIP|AMP|DET|SCA)[_ -]?\d", re.IGNORECASE)
SURVEYED_SIDE = 512
# A colour filter shows as a steady zigzag: this many standard errors, and this share of the picture's own roughness.
ZIGZAG_ERRORS, ZIGZAG_SHARE = 6, 0.05
ALIKE = 0.02  # of a plane's spread; frames agree to this in mean and spread, and colours do not


def pattern_name(header: Any) -> str:
    """The letters of the colour filter; empty if there is none."""
    name = str(header.get("BAYERPAT", "")).strip().upper()
    return "" if name in ("NONE", "INVALID", "MONO") else name


def is_colour(header: Any, cube: np.ndarray) -> bool:
    """Whether the planes of `cube` are known to be the channels of one picture."""
    axis, space = str(header.get("CTYPE3", "")).upper(), str(header.get("COLORSPC", header.get("CSPACE", ""))).upper()
    if len(cube) > 1 and {axis, space} & {"RGB", fits_cards.BANDS}:
        return True
    if len(cube) != 3 or axis:
        return False
    if pattern_name(header):  # programs leave the card in a picture that they have demosaicked
        return "STACKCNT" in header or not _are_mosaics(cube)
    # Only programs for amateurs' cameras write ROWORDER, and to them three planes are colours.
    return "ROWORDER" in header


def check_one_field(images: list[Any]) -> None:
    """Refuse extensions that are parts of one exposure, each of its own piece of sky."""
    if len(images) == 1:
        return
    cause = next((card for card in CHIP_CARDS if len({str(image.header.get(card)) for image in images}) > 1), None)
    if len({image.name for image in images if CHIP_NAMES.match(image.name)}) > 1:
        cause = "EXTNAME"
    if cause or _lie_apart(images):
        raise RefusedError(
            f"its {len(images)} extensions differ in {cause or 'their place on the sky'}, so they are chips and not "
            "frames; save one chip of each exposure to a file of its own"
        )


def _are_mosaics(cube: np.ndarray) -> bool:
    top, left = (max(0, length - SURVEYED_SIDE) // 2 for length in cube.shape[1:])
    planes = np.nan_to_num(cube[:, top : top + SURVEYED_SIDE, left : left + SURVEYED_SIDE].astype(float))
    bends = np.diff(planes, 2, axis=2)
    # Six is a multiple of the period of both Bayer and X-Trans.
    for site in (bends[:, row::6, column::6] for row in range(6) for column in range(6)):
        if site.size and abs(site.mean()) > site.std() * max(ZIGZAG_SHARE, ZIGZAG_ERRORS / np.sqrt(site.size)):
            return True
    means, spreads = planes.mean(axis=(1, 2)), planes.std(axis=(1, 2))
    return bool(max(np.ptp(means), np.ptp(spreads)) <= ALIKE * spreads.mean())


def _lie_apart(images: list[Any]) -> bool:
    """Whether the centre of the first image lies outside all the others. Frames that drift still overlap."""
    if not all(str(image.header.get("CTYPE1", "")).startswith(("RA--", "GLON", "ELON")) for image in images):
        return False
    from astropy.wcs import WCS

    first, *others = (
        WCS(fits.Header([card for card in image.header.cards if fits_cards.GEOMETRY.fullmatch(card.keyword)]))
        for image in images
    )
    size = np.array(images[0].shape[:-3:-1])
    centre = first.wcs_pix2world([size / 2], 0)
    return not any((np.abs(other.wcs_world2pix(centre, 0) - size / 2) < size / 2).all() for other in others)
