"""Keeps the end of a command's output, within a limit for each stream."""

from __future__ import annotations

import codecs
from collections import deque
from collections.abc import Iterable
from typing import Any

from ._results import Stream

STREAMS: tuple[Stream, ...] = ("stdout", "stderr")

# How many changes between the streams are remembered. Output from before them loses only its order.
_MAX_TURNS = 1 << 16


class Decoder:
    """With `text`, turns each stream's bytes into text, though a piece may end inside a character."""

    def __init__(self, text: bool) -> None:
        new = codecs.getincrementaldecoder("utf-8")
        self._decoders = {stream: new("replace") for stream in STREAMS} if text else None

    def decode(self, stream: Stream, data: bytes, *, final: bool = False) -> Any:
        return self._decoders[stream].decode(data, final) if self._decoders else data


class Capture:
    """The last `limit` bytes of each stream, and the order in which they came."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = {stream: bytearray() for stream in STREAMS}
        self._total = dict.fromkeys(STREAMS, 0)
        self._lost = dict.fromkeys(STREAMS, 0)
        self._turns: deque[tuple[Stream, int]] = deque(maxlen=_MAX_TURNS)  # with the stream's total at the turn's end

    @property
    def size(self) -> int:
        """The length of the longer stream."""
        return max(map(len, self._kept.values()))

    def add(self, stream: Stream, data: bytes) -> None:
        kept = self._kept[stream]
        kept += data
        del kept[: max(0, len(kept) - self._limit)]
        self._total[stream] += len(data)
        if self._turns and self._turns[-1][0] == stream:
            self._turns.pop()
        self._turns.append((stream, self._total[stream]))

    def lose(self, stream: Stream, count: int) -> None:
        """Counts bytes that never arrived."""
        self._lost[stream] += count

    def dropped(self, stream: Stream) -> int:
        return self._lost[stream] + self._total[stream] - len(self._kept[stream])

    def pieces(self, decoder: Decoder, *, final: bool) -> list[tuple[Stream, Any]]:
        """Returns what is kept, in order. With `final`, a character that is cut short at the end becomes U+FFFD."""
        pieces = []
        taken = dict.fromkeys(STREAMS, 0)
        for stream, total in self._turns:
            kept = self._kept[stream]
            end = len(kept) - (self._total[stream] - total)
            if end > taken[stream]:
                pieces.append((stream, decoder.decode(stream, bytes(kept[taken[stream] : end]))))
                taken[stream] = end
        if final:
            pieces += ((stream, decoder.decode(stream, b"", final=True)) for stream in STREAMS)
        return [piece for piece in pieces if piece[1]]

    def fields(self, decoder: Decoder, *, final: bool, before: Iterable[tuple[Stream, Any]] = ()) -> dict[str, Any]:
        """Returns the fields of an `Outcome` that are about output. `before` has earlier pieces to include."""
        pieces = [*before, *self.pieces(decoder, final=final)]
        empty = decoder.decode("stdout", b"")
        fields = {"output": empty.join(data for _, data in pieces)}
        for stream in STREAMS:
            fields[stream] = empty.join(data for origin, data in pieces if origin == stream)
            fields[f"{stream}_dropped"] = self.dropped(stream)
        return fields
