"""Reads video. Each field of an interlaced clip is a frame."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, dropwhile, islice
from pathlib import Path

import av
import av.filter
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Interpolation

from mirestore.io.channels import grey_if_equal
from mirestore.io.frame import FLIP_COLUMNS, FLIP_ROWS, TRANSPOSE, Frame, Header, RefusedError
from mirestore.io.metadata import colour, marks
from mirestore.io.video.timing import USUAL_RATE, Timeline, Timing, fraction

# By default, FFmpeg repeats chroma samples and rounds coarsely.
CAREFUL = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
STANDARD_ROWS, HD_COLUMNS = 576, 1280
OPENING_PACKETS = 20  # more than H.264 and HEVC may reorder
MARK_TAG = "comment"  # FFmpeg puts its own name in the tag for the software


def probe(path: Path) -> Header:
    with open_clip(path) as container:
        if not container.streams.video:
            raise RefusedError("it has no video stream")
        context = container.streams.video[0].codec_context
        shape = context.height, context.width, 3
    interlaced, one_for_one = _opening(path)
    # Many containers state no count, or count frames that are never shown. Counting packets needs no decoding.
    with open_clip(path) as container:
        if one_for_one:
            count = sum(not packet.is_discard for packet in _packets(container))
        else:
            count = sum(1 for _ in _pictures(container, _packets(container)))
    return Header(shape, count=2 * count if interlaced else count, software=software(path))


def software(path: Path) -> str:
    """The clip's mark, without the pass over its packets that `probe` takes."""
    with open_clip(path) as container:
        return marks.find(tags_of(container).get(MARK_TAG, "").encode())


def decode(path: Path, indices: range, *, deinterlace: bool = False) -> Iterator[Frame]:
    """With `deinterlace`, the rows that a field lacks come from the fields around it, and are not masked."""
    interlaced, _ = _opening(path)
    each = 2 if interlaced else 1
    with open_clip(path) as container:
        aspect = float(container.streams.video[0].sample_aspect_ratio or 1)
        pictures = _timed_pictures(container)
        if interlaced and deinterlace:
            pictures, interlaced, each = _deinterlaced(pictures), False, 1
        for number, (picture, timing) in enumerate(pictures):
            if wanted := [index for index in range(each * number, each * (number + 1)) if index in indices]:
                if picture.is_corrupt:
                    raise RefusedError(f"frame {wanted[0]} is damaged")
                if picture.interlaced_frame and not interlaced:
                    raise RefusedError(f"it starts progressive, but frame {number} is interlaced")
                picture.colorspace = _matrix(picture)
                frames = _fields(picture) if interlaced else [Frame(_pixels(picture))]
                codes = colour.Codes(picture.color_primaries, picture.color_trc, picture.colorspace)
                for index in wanted:
                    frame = frames[index % each]
                    frame.metadata |= {"timing": timing.part(index % each, each), "colour_codes": codes}
                    frame.metadata |= {} if aspect == 1 else {"pixel_aspect": aspect}
                    yield colour.interpreted(frame, codes).upright(_flips(picture))
                if wanted[-1] == indices[-1]:
                    return
    raise RefusedError(f"it ends before frame {indices[-1]}")


def open_clip(path: Path) -> InputContainer:
    # An absolute path, so that a name with a colon is not taken for a protocol.
    return av.open(str(path.absolute()))


def tags_of(container: InputContainer) -> dict[str, str]:
    """The clip's tags by their names in lower case. Matroska has them in capitals. Older tags may not be UTF-8."""
    return {name.lower(): value.encode(errors="replace").decode() for name, value in container.metadata.items()}


def _packets(container: InputContainer) -> Iterator[av.Packet]:
    """Those from the first key frame on. The ones before it, in a split recording, refer to frames that are gone."""
    packets = (packet for packet in container.demux(video=0) if packet.size)
    for count, packet in enumerate(dropwhile(lambda packet: not packet.is_keyframe, packets)):
        if packet.is_corrupt:
            raise RefusedError(f"it is truncated or damaged at frame {count}")
        yield packet


def _pictures(container: InputContainer, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
    stream = container.streams.video[0]
    for packet in chain(packets, [None]):  # None drains the decoder
        yield from stream.decode(packet)


def _timed_pictures(container: InputContainer) -> Iterator[tuple[av.VideoFrame, Timing]]:
    stream, timeline = container.streams.video[0], Timeline()
    rate, tick = fraction(stream.guessed_rate or Fraction(USUAL_RATE)), fraction(stream.time_base)
    for picture in _pictures(container, _packets(container)):
        # AVI stores no times of presentation, and those that FFmpeg makes up for it are in the order of decoding.
        stamp = picture.dts if container.format.name == "avi" else picture.pts
        length = picture.duration or max(1, round(1 / (rate * tick)))
        yield picture, Timing(timeline.place(stamp, length), length, tick, rate)


def _opening(path: Path) -> tuple[bool, bool]:
    """Whether a clip starts interlaced, and whether each packet gives one picture.

    It does not if fields have packets of their own, or if pictures just after the first key frame refer back past it.
    """
    with open_clip(path) as container:
        packets = list(islice(_packets(container), OPENING_PACKETS))
        shown = sum(not packet.is_discard for packet in packets)
        interlaced = [picture.interlaced_frame for picture in _pictures(container, iter(packets))]
        if not interlaced:  # an edit list hides them all
            container.seek(0)
            interlaced = [picture.interlaced_frame for picture in islice(container.decode(video=0), 1)]
            return any(interlaced), True
    return any(interlaced), len(interlaced) == shown


def _graph(picture: av.VideoFrame, name: str, options: str | None = None) -> av.filter.Graph:
    """One of FFmpeg's filters, for pictures like this one."""
    graph = av.filter.Graph()
    source = graph.add_buffer(width=picture.width, height=picture.height, format=picture.format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add(name, options), graph.add("buffersink")).configure()
    return graph


def _deinterlaced(pictures: Iterator[tuple[av.VideoFrame, Timing]]) -> Iterator[tuple[av.VideoFrame, Timing]]:
    """A whole picture for each field. The filter gives those of a picture once it has seen the next."""
    picture, timing = next(pictures)
    graph = _graph(picture, "bwdif", "mode=send_field")
    graph.vpush(picture)
    for following in chain(pictures, [None]):
        graph.vpush(following and following[0])
        for index in range(2):
            whole = graph.vpull()
            whole.colorspace, whole.color_range = picture.colorspace, picture.color_range
            yield whole, timing.part(index, 2)
        picture, timing = following or (picture, timing)


def _fields(picture: av.VideoFrame) -> list[Frame]:
    """The two fields in order of time, each at full height with the rows of the other masked."""
    # Split before conversion to RGB, or the chroma of the two moments would mix.
    graph = _graph(picture, "separatefields")
    graph.vpush(picture)
    graph.vpush(None)
    frames = []
    for field in graph.vpull(), graph.vpull():
        # Fields are views of the picture, and PyAV has no other way to say which is the top one.
        first_row = int(field.planes[0].buffer_ptr != picture.planes[0].buffer_ptr)
        field.colorspace = picture.colorspace
        frames.append(_at_full_height(_pixels(field), first_row))
    return frames


def _at_full_height(rows: np.ndarray, first_row: int) -> Frame:
    # The masked rows are filled in too, for those who look at a frame.
    padded = np.concatenate([rows[:1], rows, rows[-1:]]).astype(np.uint32)
    between = (padded[:-1] + padded[1:] + 1) // 2
    pixels = rows.repeat(2, axis=0)
    pixels[1 - first_row :: 2] = between[:-1] if first_row else between[1:]
    valid = np.zeros(pixels.shape[:2], bool)
    valid[first_row::2] = True
    return Frame(pixels, valid)


def _matrix(picture: av.VideoFrame) -> int:
    """The matrix from YCbCr that the picture states, or else that players assume. FFmpeg would always take BT.601."""
    if picture.colorspace != colour.UNSPECIFIED or picture.format.is_rgb:
        return picture.colorspace
    if picture.color_primaries in (colour.BT709, colour.BT2020):
        return picture.color_primaries  # the codes of their matrices are the same
    short, long = sorted((picture.width, picture.height))
    return colour.BT709 if short > STANDARD_ROWS or long >= HD_COLUMNS else colour.BT601


def _pixels(picture: av.VideoFrame) -> np.ndarray:
    if picture.format.name == "pal8":  # how astronomy programs store grey frames and mosaics in AVI
        indices, palette = picture.to_ndarray()
        return grey_if_equal(palette[:, 1:])[indices]  # the first of its columns is alpha
    grey = picture.format.name.startswith("gray")
    deep = max(component.bits for component in picture.format.components) > 8
    target = ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")
    return picture.to_ndarray(format=target, interpolation=CAREFUL).copy()


def _flips(picture: av.VideoFrame) -> int:
    """What the display matrix asks for. Its angle alone would miss the mirror of a front camera."""
    matrix = picture.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 0
    # Stored (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    along_x, along_y = (b, c) if transposed else (a, d)
    return TRANSPOSE * transposed | FLIP_COLUMNS * (along_x < 0) | FLIP_ROWS * (along_y < 0)
