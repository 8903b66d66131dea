"""The timing rule that every clock obeys, against both the chip's limits and the routed Fmax."""

# An ECP5's PLL may shorten a cycle by 100 ps. Every family gets the same allowance for jitter.
SLACK_NS = 0.1


def needed_fmax_hz(clock_hz: float) -> float:
    """The lowest Fmax at which this clock meets timing."""
    return 1e9 / (1e9 / clock_hz - SLACK_NS)


def meets_timing(clock_hz: float, limit_hz: float) -> bool:
    """Whether the clock's period is at least `SLACK_NS` longer than the period at `limit_hz`."""
    return 1e9 / clock_hz - 1e9 / limit_hz >= SLACK_NS
