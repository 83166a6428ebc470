import re
from datetime import UTC, datetime, timedelta

Time = datetime
"""An instant. `request.now()` gives the present one."""
Duration = timedelta
"""A length of time, which is written as in Go: `1h30m`."""

DURATION_PATTERN = r"^[+-]?(0|(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|μs|ms|s|m|h))+)$"

_DURATION = re.compile(DURATION_PATTERN)
_TERM = re.compile(r"([0-9.]+)([^0-9.]+)")
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
_LONGEST_SECONDS = 2**63 / 1e9


class _ReadTime(datetime):
    written = ""


class _ReadDuration(timedelta):
    written = ""


def parse_time(text: str) -> Time:
    """Reads RFC 3339."""
    time = _ReadTime.fromisoformat(text.upper())
    time.written = text
    return time


def format_time(time: Time) -> str:
    if time.tzinfo is None:
        raise ValueError(f"the time {time} has no time zone")
    return getattr(time, "written", "") or time.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def parse_duration(text: str) -> Duration:
    """Reads a duration such as `1h30m`."""
    terms = _TERM.findall(text.lstrip("+-")) if _DURATION.fullmatch(text) else None
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in terms or ())
    if terms is None or seconds > _LONGEST_SECONDS:
        raise ValueError("must be a duration of under 292 years, such as 1h30m")
    duration = _ReadDuration(seconds=-seconds if text.startswith("-") else seconds)
    duration.written = text
    return duration


def format_duration(duration: Duration) -> str:
    """As it was read, or else as Go writes it."""
    minutes, rest = divmod(abs(duration), timedelta(minutes=1))
    start = f"{minutes // 60}h{minutes % 60}m" if minutes >= 60 else f"{minutes}m" if minutes else ""
    seconds = f"{rest.total_seconds():f}".rstrip("0").rstrip(".")
    return getattr(duration, "written", "") or f"{'-' if duration < timedelta() else ''}{start}{seconds}s"
