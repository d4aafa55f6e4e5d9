"""The header of a FITS result: which of the reference frame's cards stay, and its WCS on the result's pixels."""

import re

from astropy.io import fits

from mirestore.io.frame import Placement, Result

BANDS = "BANDS"  # our COLORSPC for planes that are channels, but not three


def _keywords(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()))


# A last letter marks an alternative WCS.
GEOMETRY = _keywords(
    r"(CRPIX|CRVAL|CDELT|CTYPE|CUNIT|CROTA|CNAME)[12][A-Z]? (CD|PC)[12]_[12][A-Z]? (PV|PS)[12]_\d+[A-Z]? "
    r"(LONPOLE|LATPOLE|WCSNAME)[A-Z]? [AB]P?_(ORDER|\d+_\d+)"
)
PIXEL_WIDTHS = _keywords(r"[XY]PIXSZ [XY]PIXELSZ PIXSIZE[12]? PIXSCALE PIXSCAL[12] SECPIX[12]? SCALE IM_SCALE")
# Observatories name their site and their people in cards of their own, so only those known to be harmless stay.
PUBLIC = _keywords(
    r"OBJECT OBJCTRA OBJCTDEC RA DEC EQUINOX[A-Z]? EPOCH RADESYS[A-Z]? RADECSYS DATE-(OBS|BEG|AVG|END) TIME-OBS UT-OBS "
    r"MJD-(OBS|BEG|AVG|END) MJDREF[IF]? JD TIMESYS EXPTIME EXPOSURE FILTER TELESCOP INSTRUME FOCALLEN APTDIA "
    r"CCD-TEMP IMAGETYP BUNIT ROWORDER"
)
# They turn a sum over pixels into a flux, and a sum grows with the number of pixels.
PHOTOMETRY = _keywords(r"PHOTFLAM PHOTFNU PHOTZPT PHOTPLAM MAGZERO MAGZPT? ZEROPT")
# These describe the frame's storage, sensor or noise, or point to tables that are left behind.
STALE = _keywords(
    r"SIMPLE XTENSION BITPIX NAXIS\d* EXTEND [PG]COUNT EXTNAME EXTVER INHERIT BZERO BSCALE BLANK DATAM(IN|AX) "
    r"CHECKSUM DATASUM BAYERPAT [XY]BAYROFF COLORTYP COLORSPC CSPACE ENCODING CREATOR SATURATE E?GAIN RDNOISE "
    r"[XY]BINNING [XY]ORGSUBF IMAGE[WH] (DATA|TRIM|BIAS|CCD)SEC LT[VM]\d.* WCSAXES[A-Z]? [AB]_DMAX "
    r"(CRPIX|CRVAL|CDELT|CTYPE|CUNIT|CROTA)\d[A-Z]? (CD|PC|PV|PS)\d_\d+[A-Z]? (CPDIS|CPERR|DP|D2IM).*"
)


def of_result(result: Result) -> fits.Header:
    """The cards of a result, but for those that follow from its array."""
    source = fits.Header.fromstring(result.metadata.get("fits_header", ""))
    place, header = result.placement, fits.Header()
    for card in source.cards:
        if card.keyword and _stays(card.keyword, place, result.keep_location):
            header.append(card)
    if place:
        _move(header, place)
    if result.channels > 1:
        header["COLORSPC"] = "RGB" if result.channels == 3 else BANDS
    if not source:
        header["ROWORDER"] = "TOP-DOWN"
    if result.encoding != "linear":
        header["ENCODING"] = result.encoding, "values are not proportional to light"
    header["CREATOR"] = result.software
    if place and place.scale != 1:
        header.add_history(f"Surface brightness is kept: divide a sum over pixels by {place.scale**2:g}.")
    return header


def _stays(keyword: str, place: Placement | None, keep_location: bool) -> bool:
    if GEOMETRY.fullmatch(keyword) or PIXEL_WIDTHS.fullmatch(keyword):
        return place is not None
    if PHOTOMETRY.fullmatch(keyword):
        return place is not None and place.scale == 1
    return bool(PUBLIC.fullmatch(keyword)) or (keep_location and not STALE.fullmatch(keyword))


def _move(header: fits.Header, place: Placement) -> None:
    """Make the geometry that of the result's pixels. FITS counts them from 1, at their centres."""
    for keyword in list(header):
        if found := re.fullmatch(r"(?:CTYPE|CRPIX)([12])([A-Z]?)", keyword):
            axis, letter = found.groups()
            # Defaults would not be rescaled, so they are spelled out.
            header.setdefault(f"CRPIX{axis}{letter}", 0.0)
            if not any(f"CD{row}_{column}{letter}" in header for row in "12" for column in "12"):
                header.setdefault(f"CDELT{axis}{letter}", 1.0)
    for keyword, value in list(header.items()):
        if not isinstance(value, int | float):
            continue
        if keyword.startswith("CRPIX"):
            header[keyword] = (value - 0.5 - (place.left if keyword[5] == "1" else place.top)) * place.scale + 0.5
        elif re.match(r"CDELT|CD\d_", keyword) or PIXEL_WIDTHS.fullmatch(keyword):
            header[keyword] = value / place.scale
        elif powers := re.fullmatch(r"[AB]P?_(\d+)_(\d+)", keyword):  # SIP's polynomials give pixels from pixels
            header[keyword] = value * place.scale ** (1 - int(powers[1]) - int(powers[2]))
