"""Keeps the start and the end of a stream of any length."""


class Output:
    def __init__(self, limit: int) -> None:
        self._half = max(1, limit // 2)
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > 4 * self._half:  # trimming copies, so it waits for a good amount
            self._trim()

    def text(self) -> str:
        self._trim()
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[: self._half] + gap + self._kept[self._half :]).decode(errors="replace")

    def _trim(self) -> None:
        excess = max(0, len(self._kept) - 2 * self._half)
        del self._kept[self._half : self._half + excess]
        self._dropped += excess
