import functools
import re

PATTERN = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$"

_ONE = 10**9
_BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
_DECIMAL = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
_SYNTAX = re.compile(PATTERN)
# No other SDK has room for more.
_LARGEST = 2**127


def _nanos(text: str) -> int:
    parts = _SYNTAX.fullmatch(text)
    if not parts:
        raise ValueError("must be a quantity, such as 10Gi or 500m")
    whole, _, fraction = parts[1].partition(".")
    suffix = parts[3] or ""
    size = int(whole + fraction)
    if suffix in _BINARY:
        size, exponent = size * 1024 ** _BINARY.index(suffix), 9
    else:
        exponent = 3 * _DECIMAL.index(suffix) if suffix in _DECIMAL else 9 + int(suffix[1:])
    # Beyond these, the result is a billionth or too large all the same.
    exponent = max(-len(text) - 40, min(exponent - len(fraction), 40))
    size = size * 10**exponent if exponent >= 0 else -(-size // 10**-exponent)
    if size >= _LARGEST:
        raise ValueError("must be a quantity of at most 1e29")
    return int(-size if text.startswith("-") else size)


@functools.total_ordering
class Quantity:
    """An amount, such as `Quantity("10Gi")` or `Quantity("500m")`. It is exact to a billionth.

    Quantities can be compared, added, subtracted and given to `sum`, and multiplied by integers.
    """

    def __init__(self, amount: "str | int | float | Quantity" = 0) -> None:
        self.written: str | int | float = amount.written if isinstance(amount, Quantity) else amount
        self._nanos = _nanos(str(self.written))
        self._is_binary = str(self.written).endswith("i")

    def _with(self, nanos: int) -> "Quantity":
        is_binary = self._is_binary and nanos % _ONE == 0 and abs(nanos) >= 1024 * _ONE
        number, base, suffixes = (nanos // _ONE, 1024, _BINARY) if is_binary else (nanos, 1000, _DECIMAL)
        step = 0
        while number % base == 0 and step + 1 < len(suffixes):
            number, step = number // base, step + 1
        other = Quantity()
        other.written, other._nanos, other._is_binary = (
            f"{number}{suffixes[step]}" if nanos else "0",
            nanos,
            self._is_binary,
        )
        return other

    def _in_units_of(self, unit: int) -> int:
        return -(-self._nanos // unit) if self._nanos > 0 else self._nanos // unit

    def value(self) -> int:
        """In whole units, rounded away from zero."""
        return self._in_units_of(_ONE)

    def milli_value(self) -> int:
        """In thousandths, rounded away from zero."""
        return self._in_units_of(_ONE // 1000)

    def __add__(self, other: "Quantity | int") -> "Quantity":
        other = _operand(other)
        return (self if self else other)._with(self._nanos + other._nanos)

    __radd__ = __add__

    def __neg__(self) -> "Quantity":
        return self._with(-self._nanos)

    def __sub__(self, other: "Quantity | int") -> "Quantity":
        return self + -other

    def __mul__(self, factor: int) -> "Quantity":
        return self._with(self._nanos * factor.__index__())

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        try:
            return isinstance(other, Quantity | int | float | str) and self._nanos == _operand(other)._nanos
        except ValueError:
            return False

    def __lt__(self, other: "Quantity | int | str") -> bool:
        return self._nanos < _operand(other)._nanos

    def __hash__(self) -> int:
        return hash(self._nanos)

    def __bool__(self) -> bool:
        return self._nanos != 0

    def __str__(self) -> str:
        return str(self.written)

    def __repr__(self) -> str:
        return f"Quantity({self.written!r})"


def _operand(amount: Quantity | str | float) -> Quantity:
    return amount if isinstance(amount, Quantity) else Quantity(amount)
