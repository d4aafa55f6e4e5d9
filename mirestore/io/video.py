"""Reads video."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Interpolation

from mirestore.io.formats import Frame, Header, RefusedError

# By default, FFmpeg repeats chroma samples and rounds coarsely.
CAREFUL = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def probe(path: Path) -> Header:
    # An absolute path, so that a name with a colon is not taken for a protocol.
    with av.open(str(path.absolute())) as container:
        if not container.streams.video:
            raise RefusedError("it has no video stream")
        stream = container.streams.video[0]
        # Many containers state no count, or count frames that are never shown. Packets are counted without decoding.
        count = 0
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise RefusedError(f"it is truncated or damaged at frame {count}")
            count += packet.size > 0 and not packet.is_discard
        return Header((stream.height, stream.width, 3), count=count)


def decode(path: Path, indices: range) -> Iterator[Frame]:
    with av.open(str(path.absolute())) as container:
        for index, frame in enumerate(container.decode(video=0)):
            if index in indices:
                if frame.is_corrupt:
                    raise RefusedError(f"frame {index} is damaged")
                yield Frame(_upright_pixels(frame))
            if index == indices[-1]:
                return
    raise RefusedError(f"it ends before frame {indices[-1]}")


def _upright_pixels(frame: av.VideoFrame) -> np.ndarray:
    grey = frame.format.name.startswith("gray")
    deep = max(component.bits for component in frame.format.components) > 8
    target = ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")
    pixels = frame.to_ndarray(format=target, interpolation=CAREFUL)
    return np.rot90(pixels, round(frame.rotation / 90)).copy()
