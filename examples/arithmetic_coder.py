"""A range coder over integer frequencies. The decoder must be given the encoder's, exactly."""

import bisect
from collections.abc import Sequence

_TOP = 1 << 64
_REFILL = 1 << 56  # A byte is settled, or fetched, once the range is narrower than this.


class Encoder:
    """Narrows an interval by each symbol's share, and writes out a number within it."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._low = 0
        self._range = _TOP

    def put(self, start: int, end: int, total: int) -> None:
        """Adds the symbol that owns [start, end) of [0, total)."""
        unit = self._range // total
        self._advance(unit * start)
        self._range = unit * (end - start)
        while self._range < _REFILL:
            self._bytes.append(self._low // _REFILL)
            self._low = self._low % _REFILL << 8
            self._range <<= 8

    def finish(self) -> bytes:
        """The code. The decoder reads zeros past its end."""
        self._advance(-self._low % _REFILL)
        return bytes([*self._bytes, self._low // _REFILL])

    def _advance(self, distance: int) -> None:
        carry, self._low = divmod(self._low + distance, _TOP)
        position = len(self._bytes)
        while carry:
            position -= 1
            carry, self._bytes[position] = divmod(self._bytes[position] + 1, 256)


class Decoder:
    """Follows the encoder's intervals."""

    def __init__(self, code: bytes) -> None:
        self._code = code
        self._position = 8
        self._offset = int.from_bytes(code[:8].ljust(8, b"\0"))
        self._range = _TOP

    def exhausted(self) -> bool:
        """Whether it has read further than a whole code would ever take it."""
        return self._position > len(self._code) + 8

    def get(self, edges: Sequence[int]) -> int:
        """The next symbol, where symbol s owns [edges[s], edges[s + 1])."""
        unit = self._range // edges[-1]
        symbol = bisect.bisect_right(edges, min(self._offset // unit, edges[-1] - 1)) - 1
        self._offset -= unit * edges[symbol]
        self._range = unit * (edges[symbol + 1] - edges[symbol])
        while self._range < _REFILL:
            byte = int.from_bytes(self._code[self._position : self._position + 1])
            self._offset = (self._offset << 8 | byte) % _TOP
            self._position += 1
            self._range <<= 8
        return symbol
