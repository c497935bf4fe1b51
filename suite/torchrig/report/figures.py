"""How a number is written, the same in every format."""

import math

from torchrig.results.document import Metric
from torchrig.results.text import visible

_NANOSECONDS = {"ns": 1.0, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9}
_TIMES = ((1.0, "ns"), (1e3, "µs"), (1e6, "ms"), (1e9, "s"))
_SIZES = ((1.0, "B"), (2.0**10, "KiB"), (2.0**20, "MiB"), (2.0**30, "GiB"), (2.0**40, "TiB"))
_RATES = {
    unit: tuple((1000.0**power, prefix + unit) for power, prefix in enumerate(("", *"kMGTP")))
    for unit in ("FLOP/s", "B/s")
}
_LEAKS = ((1.0, "B"), (1e3, "KB"), (1e6, "MB"), (1e9, "GB"))
_TIMES_FROM = 1.5  # a smaller change reads better as a percentage
_FOUR_DIGITS = 999.5  # from here, three significant digits would round to 1000


def scale(value: float, unit: str) -> tuple[float, str]:
    """What to divide `value` by so that it reads well, and the unit that it then has."""
    if unit in _NANOSECONDS:
        steps = tuple((size / _NANOSECONDS[unit], name) for size, name in _TIMES)
    elif unit == "bytes":
        steps = _SIZES
    elif unit in _RATES:
        steps = _RATES[unit]
    else:
        return 1.0, visible(unit)
    return next((step for step in steps if abs(value) / step[0] < _FOUR_DIGITS), steps[-1])


def number(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.2e}"
    magnitude = math.floor(math.log10(abs(float(f"{value:.2e}"))))
    return f"{value:,.{max(0, 2 - magnitude)}f}"


def quantity(value: float, unit: str) -> str:
    divisor, name = scale(value, unit)
    if name == "B" and value == int(value):
        return f"{int(value)} B"
    return f"{number(value / divisor)} {name}".rstrip()


def value_of(metric: Metric | None) -> str:
    return quantity(metric["value"], metric["unit"]) if metric else ""


def interval_of(metric: Metric | None) -> str:
    """Both bounds in the unit that the value is shown in."""
    if not metric or "low" not in metric or "high" not in metric:
        return ""
    divisor, name = scale(metric["value"], metric["unit"])
    return (
        f"{number(metric['low'] / divisor)} to {number(metric['high'] / divisor)} {name}".rstrip()
    )


def _factor(value: float, decimals: int) -> str:
    return f"{value:.{decimals}f}" if 0.1 <= value < 10 else number(value)


def ratio(value: float | None, decimals: int = 2) -> str:
    return "" if value is None else f"{_factor(value, decimals)}×"


def ratio_interval(low: float | None, high: float | None, decimals: int = 2) -> str:
    if low is None or high is None:
        return ""
    return f"{_factor(low, decimals)}–{_factor(high, decimals)}"


def percent(fraction: float) -> str:
    return f"{fraction * 100:.6g}%"


def leaked(size: float) -> str:
    """Bytes that are lost in one step."""
    divisor, name = next((s for s in _LEAKS if abs(size) / s[0] < _FOUR_DIGITS), _LEAKS[-1])
    return f"{size:.0f} B" if divisor == 1 else f"{number(size / divisor)} {name}"


def change(ratio: float, more: str, less: str) -> str:
    """A ratio in words, such as `25% slower` or `2.0 times faster`."""
    factor, word = (ratio, more) if ratio >= 1 else (1 / ratio, less)
    if factor >= _TIMES_FROM:
        return f"{factor:,.{int(factor < 9.95)}f} times {word}"
    share = max(abs(ratio - 1) * 100, 0.1)
    return f"{share:.{int(share < 9.95)}f}% {word}"
