"""Writes video: results at their frames' times and in their colour space, with the source's sound and credits."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace
from av.video.stream import VideoStream

from mirestore.burst import Burst
from mirestore.errors import InputError
from mirestore.io.metadata import colour, icc
from mirestore.io.metadata.marks import Mark
from mirestore.io.video.decoding import CAREFUL, MARK_TAG, open_clip, tags_of
from mirestore.io.video.sound import Sound
from mirestore.io.video.timing import Excerpt, Timing

# FFmpeg's usual rate factor of 23 would smooth restored detail away. B-frames are coded more coarsely than their
# neighbours, which flickers, and with uneven times they give MP4 a wrong length.
QUALITY = {"crf": "14", "bf": "0"}
CHROMA_SITES = {"chroma_sample_location": "center"}  # where the conversion puts them; players assume the left
QUIET_X265 = "log-level=none:pools=none"
MATRICES = {colour.BT709: Colorspace.ITU709, colour.BT2020: Colorspace.BT2020}
SHORTEST_X265_SIDE, SHORTEST_CUTREE_SIDE = 16, 64  # in narrower pictures, its CU tree writes past its buffers
ASPECT_DENOMINATOR = 1000
CREDITS = ("title", "artist", "copyright", "date", "creation_time")
LOCATIONS = ("location", "com.apple.quicktime.location.iso6709")


class Shown(NamedTuple):
    """A result as it is to be seen, or with its highlights if it is HDR; its frame; and when it is shown."""

    image: np.ndarray
    frame: Burst
    timing: Timing


def encode(
    path: Path,
    results: Iterator[Shown],
    mark: Mark,
    *,
    step: int,
    source: Excerpt | None,
    keep_location: bool,
    failure: str,
) -> None:
    """Write the results of every `step`th frame as a video. `failure` starts the message of any error."""
    first = next(results)
    codes = colour_codes(first.frame, failure)
    try:
        # Matroska's own checksums would not hold once the mark is sealed.
        options = {"write_crc32": "0"} if path.suffix.lower() == ".mkv" else {}
        with av.open(str(path.absolute()), "w", container_options=options) as output, ExitStack() as stack:
            output.metadata[MARK_TAG] = str(mark)
            stream, sound = _add_stream(output, first, codes, step), None
            if source:
                container = stack.enter_context(open_clip(source.path))
                output.metadata.update(_kept_tags(tags_of(container), keep_location))
                sound = Sound(source, container, output, first.timing.seconds)
            tick = first.timing.tick
            origin = round(sound.origin / tick) if sound else first.timing.start
            pictures = ((_picture(each, codes, stream), each.timing) for each in chain([first], results))
            for packet, end in _packets(stream, pictures, origin):
                output.mux(packet)
                if sound:
                    sound.carry_until(end * tick)
            if sound:
                sound.finish()
    except av.FFmpegError as error:
        raise InputError(f"{failure}: {error.strerror}") from error


def _packets(
    stream: VideoStream, pictures: Iterator[tuple[av.VideoFrame, Timing]], origin: int
) -> Iterator[tuple[av.Packet, int]]:
    """Each picture's packet, which lasts until the next picture; and when that is in the source, in ticks."""
    waiting: deque[Timing] = deque()  # encoders hold pictures back, and do not pass their lengths on
    ready: deque[av.Packet] = deque()
    for picture, timing in pictures:
        picture.pts, picture.time_base = timing.start - origin, timing.tick
        waiting.append(timing)
        ready.extend(stream.encode(picture))
        while ready and len(waiting) > 1:
            yield _lasting(ready.popleft(), waiting)
    yield from (_lasting(packet, waiting) for packet in [*ready, *stream.encode()])


def _lasting(packet: av.Packet, waiting: deque[Timing]) -> tuple[av.Packet, int]:
    timing = waiting.popleft()
    end = waiting[0].start if waiting else timing.start + timing.length
    packet.duration = end - timing.start
    return packet, end


def colour_codes(frame: Burst, failure: str) -> colour.Codes:
    """The colour space of the video, once it is clear that one can hold the frame's results."""
    facts = frame.metadata[0]
    if frame.channels not in (1, 3):
        raise InputError(f"{failure}: a video cannot hold {frame.channels} bands; use numbered .tif pictures")
    codes = facts.get("colour_codes")
    if "hdr_peak" in facts:
        return colour.Codes(colour.BT2020, codes.transfer if codes else colour.PQ, colour.BT2020)
    if codes is None:
        profile = facts.get("icc_profile") if frame.channels == 3 and "raw" not in facts else None
        if profile and not ((space := icc.measured(profile)) and space.has_srgb_primaries):
            raise InputError(f"{failure}: a video cannot carry the frames' colour profile; use numbered pictures")
        return colour.Codes(colour.BT709, colour.SRGB, colour.BT709)
    return codes._replace(matrix=colour.BT2020 if codes.primaries == colour.BT2020 else colour.BT709)


def _add_stream(output: OutputContainer, first: Shown, codes: colour.Codes, step: int) -> VideoStream:
    """H.264, which plays anywhere; or HEVC at 10 bits, which is how deep and HDR video is played."""
    image, frame, timing = first
    facts, (rows, columns) = frame.metadata[0], image.shape[:2]
    deep = "hdr_peak" in facts or ("colour_codes" in facts and frame[0].dtype != np.uint8)
    is_hevc = deep and min(rows, columns) >= SHORTEST_X265_SIDE
    cutree = int(min(rows, columns) >= SHORTEST_CUTREE_SIDE)
    codec, options = ("libx265", {"x265-params": f"{QUIET_X265}:cutree={cutree}"}) if is_hevc else ("libx264", {})
    options = options | QUALITY | CHROMA_SITES
    stream = output.add_stream(codec, timing.rate / step, options, width=columns, height=rows, time_base=timing.tick)
    assert isinstance(stream, VideoStream)
    context = stream.codec_context
    context.pix_fmt = ("yuv444p" if rows % 2 or columns % 2 else "yuv420p") + ("10le" if deep else "")
    context.color_primaries, context.color_trc, context.colorspace = codes
    context.color_range = ColorRange.MPEG
    context.sample_aspect_ratio = Fraction(facts.get("pixel_aspect", 1)).limit_denominator(ASPECT_DENOMINATOR)
    context.thread_count = 1  # it keeps up with any restoration, and the bytes then do not depend on the cores
    if is_hevc and output.format.name != "matroska":
        context.codec_tag = "hvc1"  # Apple's players take no other
    return stream


def _picture(result: Shown, codes: colour.Codes, stream: VideoStream) -> av.VideoFrame:
    def rgb(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.atleast_3d(values), (*values.shape[:2], 3))

    image, is_hdr = result.image, codes.transfer in (colour.PQ, colour.HLG)
    signal = colour.hdr_signal(rgb(image), codes.transfer) if is_hdr else rgb(image)
    counts = np.rint(signal * np.iinfo(np.uint16).max).astype(np.uint16, order="C")
    return av.VideoFrame.from_ndarray(counts, "rgb48le").reformat(
        format=stream.codec_context.pix_fmt,
        dst_colorspace=MATRICES[codes.matrix],
        dst_color_range="MPEG",
        interpolation=CAREFUL,
    )


def _kept_tags(tags: dict[str, str], keep_location: bool) -> dict[str, str]:
    kept = {name: tags[name] for name in CREDITS if name in tags}
    places = [tags[name] for name in LOCATIONS if name in tags]
    return kept | {"location": places[0]} if keep_location and places else kept
