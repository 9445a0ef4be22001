"""Aligns decoded audio with its container's timestamps, so that times match those of a player."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from whovox.audio.decoded_block import Gap
from whovox.errors import AudioError

if TYPE_CHECKING:
    import av

# A smaller timestamp error is rounding, jitter or codec priming, and changes no sample.
TOLERANCE_SECONDS = 0.1
# The same for the first frame. A WMA decoder discards up to 128 ms.
_START_TOLERANCE_SECONDS = 0.15
# The gaps of a track may total this duration, plus one second per kB of the file.
MAX_GAP_SECONDS = 3 * 3600
_BYTES_PER_GAP_SECOND = 1000
# A gap must persist for this duration of audio, which is two typical Matroska clusters.
_LOOKAHEAD_SECONDS = 10
# Audio that drifts past its timestamps is resampled by this ratio until it is aligned again.
_DRIFT_CORRECTION_RATIO = 1.01
# More than this means that the correction does not converge: the timestamps are invalid.
_MAX_DRIFT_SECONDS = 1
# In an MPEG stream, a larger timestamp jump is a clock reset and has no duration.
_MAX_BACKWARD_JUMP_SECONDS, _MAX_FORWARD_JUMP_SECONDS = 1, 60
# The 33-bit, 90 kHz MPEG clock wraps around after this duration.
_MPEG_CLOCK_PERIOD_SECONDS = 2**33 / 90_000

# FFmpeg's demuxer names. Any other format gets its timestamps from a count of samples or bytes.
_MP4_FORMAT = "mov,mp4,m4a,3gp,3g2,mj2"
_MPEG_FORMATS = {"mpegts", "mpeg"}
_TIMESTAMPED_FORMATS = _MPEG_FORMATS | {
    _MP4_FORMAT,
    "matroska,webm",
    "ogg",
    "flv",
    "live_flv",
    "asf",
    "avi",
    "nut",
    "wtv",
}

type _Packets = Iterator[av.Packet[Any]]


class GapLimit:
    """Bounds the silence that timestamps add to each track of a file of `file_size` bytes."""

    def __init__(self) -> None:
        self.file_size = 0
        self._total_seconds: defaultdict[int, float] = defaultdict(float)

    def add_gap(self, stream_index: int, seconds: float) -> None:
        """Count a gap, and raise AudioError if the track's total exceeds the limit."""
        self._total_seconds[stream_index] += seconds
        limit_seconds = MAX_GAP_SECONDS + self.file_size / _BYTES_PER_GAP_SECOND
        if (total_seconds := self._total_seconds[stream_index]) > limit_seconds:
            raise AudioError(
                f"the timestamps leave {total_seconds:.0f} s of gaps in the audio, and the limit "
                f"for this file size is {limit_seconds:.0f} s; export it as WAV to remove the gaps"
            )


def get_origin(container: av.container.InputContainer) -> float | None:
    """Return the timestamp in seconds that a player shows as 0, or None if the format has none."""
    if container.format.name not in _TIMESTAMPED_FORMATS:
        return None
    # An edit list counts from 0. A fragmented MP4 has no frame count, and may start at any time.
    if container.format.name == _MP4_FORMAT and any(stream.frames for stream in container.streams):
        return 0
    return (container.start_time or 0) / 1e6


def find_common_origin(
    container: av.container.InputContainer, streams: list[av.AudioStream]
) -> float | None:
    """Like `get_origin`, but read the first packet of each of `streams` where FFmpeg may be wrong.

    Its start time omits a stream beyond its probe size, and is 0 for Vorbis or FLAC in Ogg.
    """
    origin = get_origin(container)
    if container.format.name == "ogg":
        videos = container.streams.video
        start_times = [float((video.start_time or 0) * (video.time_base or 0)) for video in videos]
        packets = _correct_first_ogg_pages(container.demux(tuple(streams)))
    elif origin is None or origin <= TOLERANCE_SECONDS or container.format.name in _MPEG_FORMATS:
        return origin
    else:
        start_times, packets = [origin], container.demux(tuple(streams))
    pending_indices = {stream.index for stream in streams}
    for packet in packets:
        if packet.pts is not None and packet.time_base and packet.stream_index in pending_indices:
            start_times.append(float(packet.pts * packet.time_base))
            pending_indices.remove(packet.stream_index)
            if not pending_indices:
                break
    return min(start_times, default=0)


def demux_stream(container: av.container.InputContainer, stream: av.AudioStream) -> _Packets:
    """Return the packets of `stream`, with corrected timestamps."""
    if container.format.name in _MPEG_FORMATS:
        return _remove_clock_resets(container, stream)
    if container.format.name == "ogg":
        return _correct_first_ogg_pages(container.demux(stream))
    return container.demux(stream)


def _correct_first_ogg_pages(packets: _Packets) -> _Packets:
    """Move each stream's first page, which FFmpeg may start at 0, to end where its second starts.

    The order of packets is kept within each stream.
    """
    first_pages: defaultdict[int, list[av.Packet[Any]]] = defaultdict(list)
    corrected_indices = set()
    for packet in packets:
        if (index := packet.stream_index) not in corrected_indices:
            page = first_pages[index]
            if packet.size and (not page or packet.pos == page[0].pos):
                page.append(packet)
                continue
            corrected_indices.add(index)
            shift = 0
            if page and packet.pts is not None and page[-1].pts is not None:
                shift = max(packet.pts - page[-1].pts - (page[-1].duration or 0), 0)
            for first_packet in first_pages.pop(index):
                if first_packet.pts is not None:
                    first_packet.pts += shift
                yield first_packet
        yield packet


def _remove_clock_resets(
    container: av.container.InputContainer, stream: av.AudioStream
) -> _Packets:
    """Follow all streams, because a jump is a gap if another stream continues through it.

    The first stream to reach a reset sets the offset for the others, which keeps them in sync.
    """
    streams = [*container.streams.audio, *container.streams.video]
    tick_seconds = {source.index: float(source.time_base or 0) for source in streams}
    stream_index = stream.index
    end_time = get_origin(container) or 0
    latest_offset = 0.0
    # Stream index -> its offset, and the corrected time of its previous packet.
    states: dict[int, tuple[float, float]] = {}
    for packet in container.demux(tuple(streams)):
        if (dts := packet.dts) is None:
            if packet.stream_index == stream_index:
                yield packet
            continue
        index = packet.stream_index
        tick = tick_seconds[index]
        time = dts * tick
        offset, previous_time = states.get(index, (latest_offset, -math.inf))
        min_time = previous_time - _MAX_BACKWARD_JUMP_SECONDS
        max_time = end_time + _MAX_FORWARD_JUMP_SECONDS
        if not min_time <= time + offset <= max_time:
            wrap_count = round((end_time - time - latest_offset) / _MPEG_CLOCK_PERIOD_SECONDS)
            latest_offset += wrap_count * _MPEG_CLOCK_PERIOD_SECONDS
            if not min_time <= time + latest_offset <= max_time:
                latest_offset = end_time - time
            offset = latest_offset
        states[index] = offset, time + offset
        end_time = max(end_time, time + offset + (packet.duration or 0) * tick)
        if index == stream_index:
            if offset:
                packet.pts = packet.dts = dts + round(offset / tick)
            yield packet


def align_frames(
    frames: Iterator[av.AudioFrame], stream: av.AudioStream, origin: float, gap_limit: GapLimit
) -> Iterator[av.AudioFrame | Gap]:
    """Yield every frame, with a Gap before one whose timestamp is later than its position.

    After a backward jump the audio stays late until a gap absorbs the overlap. Audio that becomes
    late gradually has a fast sample clock, so its frames are given a higher `sample_rate`.
    """
    tick_seconds = float(stream.time_base or 0)
    lookahead = _Lookahead(frames, tick_seconds)
    position = origin  # The timestamp at which the output ends.
    overlap = previous_delay = 0.0
    is_first, is_correcting_drift = True, False
    for frame in lookahead:
        if (pts := frame.pts) is not None:
            time = pts * tick_seconds
            if time - position > (_START_TOLERANCE_SECONDS if is_first else TOLERANCE_SECONDS):
                seconds = lookahead.find_start_time(frame, time) - position
                if seconds > TOLERANCE_SECONDS:
                    gap_limit.add_gap(stream.index, seconds)
                    yield Gap(seconds)
                    position += seconds
            elif is_first:
                position = time
            is_first = False
            delay = position - time
            if delay > TOLERANCE_SECONDS or is_correcting_drift:
                if delay - previous_delay > TOLERANCE_SECONDS or delay < overlap:
                    overlap = max(delay, 0)
                min_drift = 0 if is_correcting_drift else TOLERANCE_SECONDS
                is_correcting_drift = min_drift < delay - overlap < _MAX_DRIFT_SECONDS
            else:
                overlap = 0
            previous_delay = delay
        if is_correcting_drift:
            frame.sample_rate = round(frame.sample_rate * _DRIFT_CORRECTION_RATIO)
        position += frame.samples / frame.sample_rate
        yield frame


class _Lookahead:
    """Iterates over `frames`, with read-ahead to distinguish a gap from a corrupt timestamp."""

    def __init__(self, frames: Iterator[av.AudioFrame], tick_seconds: float) -> None:
        self._frames = frames
        self._tick_seconds = tick_seconds
        self._buffer: deque[av.AudioFrame] = deque()
        # Seconds of audio written to the buffer and read from it.
        self._write_position = self._read_position = 0.0
        # A monotonic queue of (frame, timestamp - position), for the sliding minimum.
        self._offsets: deque[tuple[av.AudioFrame, float]] = deque()

    def __iter__(self) -> Iterator[av.AudioFrame]:
        for next_frame in self._frames:
            yield next_frame
            while self._buffer:
                frame = self._buffer.popleft()
                self._read_position += frame.samples / frame.sample_rate
                if self._offsets and self._offsets[0][0] is frame:
                    self._offsets.popleft()
                yield frame

    def find_start_time(self, current_frame: av.AudioFrame, time: float) -> float:
        """Return the earliest start of `current_frame` that `time` or a later timestamp implies."""
        while self._write_position - self._read_position < _LOOKAHEAD_SECONDS:
            if (frame := next(self._frames, None)) is None:
                break
            if frame.pts is not None:
                offset = frame.pts * self._tick_seconds - self._write_position
                while self._offsets and self._offsets[-1][1] >= offset:
                    self._offsets.pop()
                self._offsets.append((frame, offset))
            self._buffer.append(frame)
            self._write_position += frame.samples / frame.sample_rate
        if not self._offsets:
            return time
        duration = current_frame.samples / current_frame.sample_rate
        return min(time, self._offsets[0][1] + self._read_position - duration)
