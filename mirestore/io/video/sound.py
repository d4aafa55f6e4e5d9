"""Carries a clip's sound into its restored copy, in step with the pictures."""

import math
import warnings
from collections.abc import Iterator
from fractions import Fraction

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from mirestore.errors import RestorationWarning
from mirestore.io.formats import blaming
from mirestore.io.video.timing import Excerpt, Timeline

# What players expect in each container is copied as it is. The rest becomes AAC.
_EVERYWHERE = {"aac", "ac3", "alac", "eac3", "mp3"}
_PCM = {"pcm_s16be", "pcm_s16le", "pcm_s24be", "pcm_s24le", "pcm_f32le"}
COPIED = {
    "mp4": _EVERYWHERE,
    "mov": _EVERYWHERE | _PCM,
    "matroska": _EVERYWHERE | _PCM | {"dts", "flac", "mp2", "opus", "vorbis"},
}
AAC_RATE = 48_000
AAC_BITS = 128_000  # a second, for each channel: twice what is usual, since the source may be compressed already
LEAD_IN = Fraction(1, 20)  # seconds kept before the start, since a packet is decoded with the help of the one before


class Sound:
    """Every sound track of `source`, which is the open video of `excerpt`, as a track of `output`.

    `start` is the time of the first chosen frame. Sound before the video's first frame or after its last goes with it.

    Attributes
    ----------
    origin : Fraction
        The time in the source, in seconds, at which the output starts.
    """

    def __init__(self, excerpt: Excerpt, source: InputContainer, output: OutputContainer, start: Fraction) -> None:
        self._path, self._output, self._to_the_end = excerpt.path, output, excerpt.numbers[-1] == excerpt.total - 1
        tracks = [track for track in source.streams.audio if track.codec_context and track.codec_context.sample_rate]
        if len(tracks) < len(source.streams.audio):
            warnings.warn(f"{excerpt.path} has sound of an unknown kind, which is left out", RestorationWarning, 2)
        self._targets = {track: self._add_track(track) for track in tracks}
        starts = [(track.start_time or 0) * (track.time_base or 0) for track in tracks if excerpt.numbers[0] == 0]
        self.origin = Fraction(min([start, *starts]))
        self._packets = self._timed_packets(source)
        self._next = next(self._packets, None)

    def carry_until(self, time: Fraction | float) -> None:
        """Write the sound that starts before this time in the source."""
        while self._next and self._next[0] < time:
            self._carry(self._next[1])
            self._next = next(self._packets, None)

    def finish(self) -> None:
        """Write what is left, after the last picture."""
        if self._to_the_end:
            self.carry_until(math.inf)
        for track, target in self._targets.items():
            if not self._is_copied(track):
                self._output.mux(target.encode(None))

    def _is_copied(self, track: AudioStream) -> bool:
        return track.codec_context.codec.canonical_name in COPIED[self._output.format.name]

    def _add_track(self, track: AudioStream) -> AudioStream:
        if self._is_copied(track):
            target = self._output.add_stream_from_template(track)
        else:
            channels = track.codec_context.channels
            target = self._output.add_stream("aac", AAC_RATE, layout=f"{channels}c", bit_rate=AAC_BITS * channels)
        target.metadata.update({name: track.metadata[name] for name in ("language",) if name in track.metadata})
        return target

    def _timed_packets(self, source: InputContainer) -> Iterator[tuple[Fraction, av.Packet]]:
        """Each packet with its time in the source. It bears its time in the output."""
        timelines: dict[Stream | None, Timeline] = {track: Timeline() for track in self._targets}
        with blaming(self._path):
            for packet in source.demux(list(self._targets)) if timelines else ():
                if packet.size:
                    length, tick = packet.duration or 0, packet.time_base
                    start = timelines[packet.stream].place(packet.pts, length)
                    packet.pts = packet.dts = start - round(self.origin / tick)
                    if (start + length) * tick > self.origin - LEAD_IN:
                        yield start * tick, packet

    def _carry(self, packet: av.Packet) -> None:
        assert isinstance(packet.stream, AudioStream)
        target = self._targets[packet.stream]
        if self._is_copied(packet.stream):
            packet.stream = target
            self._output.mux(packet)
            return
        with blaming(self._path):
            packets = [each for samples in packet.decode() for each in target.encode(samples)]
        self._output.mux(packets)
