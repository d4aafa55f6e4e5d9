"""The HTML report. It loads nothing from elsewhere, and all text that comes from users goes through `escape`."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from hashlib import sha256
from html import escape
from importlib.resources import files
from io import BytesIO
from os import PathLike, sep

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from .. import __version__
from .._runtime.atomic import whole_file
from ..burst import Burst
from ..evaluation.baselines import enlarged
from ..evaluation.compare import Comparison
from ..evaluation.summary import Table, comparison_table
from ..io import check_not_input
from ..model.forward import ForwardModel
from ..pipeline import fit
from . import figures
from .diagnostics import blur_lengths, displacements, for_display, shares

LOSSLESS_PIXELS = 4_000_000  # larger pictures go in as JPEG, or the page would run to hundreds of megabytes
JPEG_QUALITY = 95
DOTS_PER_INCH = 110


def write_report(path: str | PathLike[str], burst: Burst, model: ForwardModel, image: np.ndarray) -> None:
    """Write the page for one restoration.

    Parameters
    ----------
    path : path
    burst : Burst
    model : ForwardModel
        Of that burst.
    image : ndarray
        What `restore` gave.
    """
    check_not_input(path, burst)
    write_page(path, "Restoration", [restoration_section(burst, model, image)])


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
    """A slider from the reference frame to the result, and what the model found."""
    model.check(burst)
    reference = model.reference or 0
    pictures = [(f"frame {reference}", enlarged(burst, reference, model.scale)), ("result", image)]
    return _viewer(pictures, burst, model) + _findings(burst, model)


def comparison_section(comparison: Comparison, name: str | None = None) -> str:
    """The scores, a slider between any two results, and what the scoring model found.

    With a `name`, the section is folded under it, to stand among others.
    """
    burst, model = comparison.burst, comparison.model or fit(comparison.burst, scale=comparison.scale)
    reference = comparison.input_frames[0]
    pictures = [(f"frame {reference}", enlarged(burst, reference, model.scale))]
    for method, score in sorted(comparison.items(), key=lambda item: item[1].loss or 0):
        if score.image is not None and (alignment := score.alignment or score.truth_alignment):
            pictures.append((method, alignment(score.image)))
    if comparison.truth is not None:
        pictures.append(("truth", comparison.truth))
    section = (
        table_section(comparison_table(comparison.as_dict()))
        + _figure(figures.plot_scores(comparison), "The scores of each method")
        + _viewer(pictures, burst, model)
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


def _findings(burst: Burst, model: ForwardModel) -> str:
    (rows, columns), count = model.size, len(model)
    parts: Mapping[str, Figure] = {
        "Motion, noise and share": figures.plot_frames(model),
        "Local kernels": figures.plot_kernels(model),
        "Frames behind each pixel": figures.plot_coverage(model),
        "Convergence": figures.plot_convergence(model),
    }
    return (
        f"<h2>Frames</h2><p>{count} of {rows} × {columns} pixels; {model.encoding} encoding; scale {model.scale}.</p>"
        + table_section(_frame_table(burst, model))
        + "".join(f"<h2>{title}</h2>{_figure(figure, title)}" for title, figure in parts.items())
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
