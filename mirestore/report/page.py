"""The HTML report. It loads nothing from elsewhere, and all text that comes from users goes through `escape`."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from hashlib import sha256
from html import escape
from importlib.resources import files
from io import BytesIO
from os import PathLike, sep
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from .. import __version__
from .._runtime.atomic import whole_file
from ..aligning import aligned_frame
from ..burst import Burst
from ..enlarging import enlarged
from ..evaluation.compare import Comparison
from ..evaluation.summary import Table, comparison_table
from ..improvement import improvement
from ..io import check_not_input
from ..model.forward import ForwardModel
from ..pipeline import fit
from . import figures, maps
from .diagnostics import blur_lengths, displacements, for_display, largest_flow, shares, sharpest_frame, zoned_frames
from .verdict import verdict

LOSSLESS_PIXELS = 4_000_000  # larger pictures go in as JPEG, or the page would run to hundreds of megabytes
JPEG_QUALITY = 95
DOTS_PER_INCH = 110


def write_report(
    path: str | PathLike[str],
    burst: Burst,
    model: ForwardModel,
    image: np.ndarray,
    options: Mapping[str, Any] | None = None,
) -> None:
    """Write the page for one restoration.

    Parameters
    ----------
    path : path
    burst : Burst
    model : ForwardModel
        Of that burst.
    image : ndarray
        What `restore` gave.
    options : dict, optional
        The keywords of the run, to be listed.
    """
    check_not_input(path, burst)
    write_page(path, "Restoration", [restoration_section(burst, model, image), options_section(options or {})])


def write_page(path: str | PathLike[str], title: str, sections: Iterable[str]) -> None:
    """Write sections of HTML, such as those of `comparison_section`, as one file, whole or not at all."""
    style, script = ((files(__package__) / name).read_text("utf-8") for name in ("page.css", "viewer.js"))
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    page = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{escape(title)}</title>
<style>{style}</style>
<h1>{escape(title)}</h1>
{"".join(sections)}
<footer>mirestore {__version__}</footer>
<script>{script}</script>
</html>
"""
    with whole_file(path) as temporary:
        temporary.write_text(page, "utf-8", "replace")  # a file name need not be valid Unicode


def restoration_section(burst: Burst, model: ForwardModel, image: np.ndarray) -> str:
    """The verdict, a slider from the sharpest frame to the result, and what the model found."""
    model.check(burst)
    *reference, sharpest = _frames_to_show(burst, model, model.reference or 0)
    headline, *sentences = map(escape, verdict(model, improvement(burst, model, image)))
    points = "".join(f"<li>{sentence}</li>" for sentence in sentences)
    return (
        f'<div class="verdict"><strong>{headline}</strong><ul>{points}</ul></div>'
        + _viewer([sharpest, ("result", image), *reference], burst, model)
        + _findings(burst, model)
    )


def options_section(options: Mapping[str, Any]) -> str:
    """A table of the options that were given, if any were."""
    rows = [[name, _spelled(value)] for name, value in options.items() if value is not None and value is not False]
    table = Table(["option", "value"], rows, ["All others were estimated, or had their defaults."])
    return f"<h2>Options</h2>{table_section(table)}" if rows else ""


def comparison_section(comparison: Comparison, name: str | None = None) -> str:
    """The scores, a slider between any two results, and what the scoring model found.

    With a `name`, the section is folded under it, to stand among others.
    """
    burst, model = comparison.burst, comparison.model or fit(comparison.burst, scale=comparison.scale)
    frames = _frames_to_show(burst, model, comparison.input_frames[0])
    pictures = frames[:1]
    for method, score in sorted(comparison.items(), key=lambda item: item[1].loss or 0):
        if score.image is not None and (alignment := score.alignment or score.truth_alignment):
            pictures.append((method, alignment(score.image)))
    if comparison.truth is not None:
        pictures.append(("truth", comparison.truth))
    section = (
        table_section(comparison_table(comparison.as_dict()))
        + _figure(figures.plot_scores(comparison), "The scores of each method")
        + _viewer(pictures + frames[1:], burst, model)
        + _findings(burst, model)
    )
    return section if name is None else f"<details><summary>{escape(name)}</summary>{section}</details>"


def table_section(table: Table) -> str:
    """A table and its notes."""

    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

    lines = line("th", table.headings) + "".join(line("td", row) for row in table.rows)
    notes = "".join(f'<p class="note">{escape(note)}</p>' for note in table.notes)
    return f'<div class="wide"><table>{lines}</table></div>{notes}'


def _frames_to_show(burst: Burst, model: ForwardModel, reference: int) -> list[tuple[str, np.ndarray]]:
    """The reference, and then the sharpest frame if that is another, with the result's grid and exposure."""
    index, first = sharpest_frame(burst, model), enlarged(burst, reference, model.scale)
    if index == reference:
        return [(f"frame {index} (sharpest)", first)]
    response, frame, moved = model.response, model.frames[index], aligned_frame(burst, model, index, model.scale)
    whole = np.where(moved.mask, enlarged(burst, index, model.scale), moved.data)  # so an overlay stays in its place
    exposed = response.to_values((response.to_light(whole) - frame.offset) / frame.gain)
    return [(f"frame {reference}", first), (f"frame {index} (sharpest)", exposed)]


def _spelled(value: Any) -> str:
    """An option's value as it would be typed, but for the folders of a path."""
    if isinstance(value, list | tuple):
        return ", ".join(map(_spelled, value))
    if isinstance(value, slice):
        ends = (value.start, value.stop) if value.step is None else (value.start, value.stop, value.step)
        return ":".join("" if end is None else str(end) for end in ends)
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}"
    if isinstance(value, str | PathLike):
        return Path(value).name or str(value)
    return "yes" if value is True else getattr(value, "__name__", str(value))


def _findings(burst: Burst, model: ForwardModel) -> str:
    (rows, columns), count = model.size, len(model)
    # Each figure, and whether the model has what it shows.
    parts = {
        "Motion, noise and share": (figures.plot_frames, True),
        "Local kernels": (figures.plot_kernels, True),
        "Kernels along the readout": (figures.plot_readout, zoned_frames(model)),
        "Flow": (maps.plot_flow, largest_flow(model)),
        "Trust": (maps.plot_trust, True),
        "Frames behind each pixel": (figures.plot_coverage, True),
        "Response curve": (figures.plot_response, model.response.curve),
        "Convergence": (figures.plot_convergence, model.history),
    }
    return (
        f"<h2>Frames</h2><p>{count} of {rows} × {columns} pixels; {model.encoding} encoding; scale {model.scale}.</p>"
        + table_section(_frame_table(burst, model))
        + "".join(f"<h2>{title}</h2>{_figure(plot(model), title)}" for title, (plot, has) in parts.items() if has)
    )


def _frame_table(burst: Burst, model: ForwardModel) -> Table:
    # Reports get passed on, and the names of folders are nobody else's business.
    folders = [f"{facts['path'].parent}{sep}" if "path" in facts else "" for facts in burst.metadata]
    names = [name.replace(folder, "") for name, folder in zip(burst.names, folders, strict=True)]
    columns = zip(names, model.frames, displacements(model), blur_lengths(model), shares(model), strict=True)
    rows = [
        [
            str(index),
            name,
            f"{down:+z.2f}, {across:+z.2f}",
            f"{roll:+z.2f}°",
            f"{blur:.1f}",
            f"{frame.gain:.2f}",
            f"{frame.noise:.2g}",
            f"{share:.0%}" if frame.used else "left out",
        ]
        for index, (name, frame, (down, across, roll), blur, share) in enumerate(columns)
    ]
    note = "Shift (rows, columns) and blur are in input pixels. A frame's share grows as it is sharper and cleaner."
    return Table(["frame", "name", "shift", "roll", "blur", "gain", "noise", "share"], rows, [note])


def _viewer(pictures: list[tuple[str, np.ndarray]], burst: Burst, model: ForwardModel) -> str:
    """The markup that viewer.js brings to life. The first two pictures are shown at the start."""
    options = "".join(f"<option>{escape(name)}</option>" for name, _ in pictures)
    layers = "".join(
        f'<img alt="{escape(name)}" draggable="false" src="{_picture(for_display(picture, burst, model))}">'
        for name, picture in pictures
    )
    return f"""<div class="viewer" data-width="{model.output_size[1]}">
<div class="controls">
<label>Left <select class="left">{options}</select></label>
<label>Right <select class="right">{options}</select></label>
<label>Zoom <select class="zoom"><option value="0">fit</option><option value="1" selected>100%</option>
<option value="2">200%</option><option value="4">400%</option></select></label>
</div>
<div class="frame">
<input type="range" min="0" max="1" step="0.002" value="0.5" aria-label="Where the two pictures meet">
<div class="window"><div class="layers">{layers}<div class="divider"></div></div></div></div>
</div>"""


def _picture(pixels: np.ndarray) -> str:
    kind = "png" if pixels.shape[0] * pixels.shape[1] <= LOSSLESS_PIXELS else "jpeg"
    stream = BytesIO()
    Image.fromarray(pixels).save(stream, kind, quality=JPEG_QUALITY, subsampling=0)
    return _address(stream, kind)


def _figure(figure: Figure, description: str) -> str:
    stream = BytesIO()
    figure.savefig(stream, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
    return f'<img class="figure" alt="{description}" src="{_address(stream, "png")}">'


def _address(stream: BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(stream.getvalue()).decode()}"
