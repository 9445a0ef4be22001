"""Checks a device profile against memory limits, and simulates its real-time schedule."""

from collections import deque
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from whovox.audio import SAMPLE_RATE
from whovox_firmware_sim.targets import Limits

if TYPE_CHECKING:
    from whovox_firmware_sim.device import DeviceProfile

STALL_FACTOR = 1.25  # It accounts for flash wait states and cache misses, which are not emulated.
DEFAULT_BUFFER_FRAMES = 2  # a double buffer


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Timing estimates at one clock frequency. The field names are JSON keys."""

    mhz: float
    estimated_load: float  # the fraction of the processor's time, during speech
    estimated_latency_ms: float  # the maximum from a frame's last sample to its decision
    buffer_bytes: int
    overruns: int  # frames that were dropped because the buffer was full


@dataclass(frozen=True, kw_only=True)
class Fit:
    """The result of `check`. Headroom is negative above a limit, and None without one."""

    problems: tuple[str, ...]
    flash_headroom_bytes: int | None
    ram_headroom_bytes: int | None  # with the stack counted as used
    timing: Timing | None

    @property
    def fits(self) -> bool:
        """Whether every limit is met."""
        return not self.problems

    def describe(self) -> dict[str, Any]:
        """Return the result as a flat JSON object."""
        values = asdict(self)
        timing = values.pop("timing") or {}
        return {"fits": self.fits, **values, **timing}


def check(
    profile: DeviceProfile, limits: Limits, *, buffer_frames: int = DEFAULT_BUFFER_FRAMES
) -> Fit:
    """Compare `profile` with `limits`, for an audio buffer of `buffer_frames` hops.

    Any firmware has a double buffer, so only the hops beyond those two count as RAM.
    """
    extra_bytes = _compute_buffer_bytes(profile, max(buffer_frames - DEFAULT_BUFFER_FRAMES, 0))
    problems, headroom_bytes = [], {}
    for memory, used_bytes, limit in (
        ("flash", profile.flash_bytes, limits.flash_bytes),
        ("RAM", profile.ram_bytes + profile.stack_bytes + extra_bytes, limits.ram_bytes),
    ):
        headroom_bytes[memory] = None if limit is None else limit - used_bytes
        if limit is not None and used_bytes > limit:
            problems.append(
                f"it needs {used_bytes:,} bytes of {memory}, and the limit is {limit:,}"
            )
    timing = None if limits.mhz is None else _estimate_timing(profile, limits.mhz, buffer_frames)
    if timing and timing.estimated_load > 1:
        required_mhz = timing.estimated_load * timing.mhz
        problems.append(
            f"it needs an estimated {required_mhz:.1f} MHz, and the clock is {timing.mhz:g} MHz"
        )
    elif timing and timing.overruns:
        problems.append(
            f"{timing.overruns} frames overrun a buffer of {buffer_frames} frames; enlarge it"
        )
    return Fit(
        problems=tuple(problems),
        flash_headroom_bytes=headroom_bytes["flash"],
        ram_headroom_bytes=headroom_bytes["RAM"],
        timing=timing,
    )


def simulate_queue(durations: Iterable[float], period: float, slot_count: int) -> tuple[int, float]:
    """Return the overrun count and the maximum latency, if a frame arrives every `period`.

    `durations` are the frames' processing times. A frame occupies one of `slot_count` slots from
    its first sample until it has been processed.
    """
    finish_times: deque[float] = deque()
    overrun_count, max_latency = 0, 0.0
    for index, duration in enumerate(durations):
        first_sample_time, arrival_time = index * period, (index + 1) * period
        while finish_times and finish_times[0] <= first_sample_time:
            finish_times.popleft()
        if len(finish_times) >= slot_count:
            overrun_count += 1
            continue
        finish_times.append(max(arrival_time, finish_times[-1] if finish_times else 0) + duration)
        max_latency = max(max_latency, finish_times[-1] - arrival_time)
    return overrun_count, max_latency


def _compute_buffer_bytes(profile: DeviceProfile, frame_count: int) -> int:
    return 2 * frame_count * round(SAMPLE_RATE / profile.frames_per_second)


def _estimate_timing(profile: DeviceProfile, mhz: float, buffer_frames: int) -> Timing:
    cycle_seconds = STALL_FACTOR / (mhz * 1e6)
    durations = (profile.frame_costs.cycles * cycle_seconds).tolist()
    overruns, latency = simulate_queue(durations, 1 / profile.frames_per_second, buffer_frames)
    return Timing(
        mhz=mhz,
        estimated_load=round(profile.estimated_cycles_per_second * cycle_seconds, 4),
        estimated_latency_ms=round(1000 * latency, 2),
        buffer_bytes=_compute_buffer_bytes(profile, buffer_frames),
        overruns=overruns,
    )
