"""Request bodies in gzip. They come out in small pieces, so that a limit on their size stops one early."""

import zlib

from starlette.types import Message, Receive

from liveforest.errors import InvalidInput

PIECE_BYTES = 2**20
GZIP = 16 + zlib.MAX_WBITS


class Inflating:
    def __init__(self, receive: Receive) -> None:
        self._receive, self._stream = receive, zlib.decompressobj(GZIP)
        self._unread, self._more_to_come, self._is_done, self._is_empty = b"", True, False, True

    async def __call__(self) -> Message:
        if self._is_done or (self._more_to_come and not self._unread):
            if (message := await self._receive())["type"] != "http.request":
                return message
            self._unread, self._more_to_come = message.get("body", b""), message.get("more_body", False)
            self._is_empty &= not self._unread
        if self._stream.eof and self._unread:  # A file may hold several members.
            self._stream = zlib.decompressobj(GZIP)
        try:
            body = self._stream.decompress(self._unread, PIECE_BYTES)
        except zlib.error as error:
            raise InvalidInput(f"the body is not the gzip that Content-Encoding says it is: {error}.") from None
        self._unread = self._stream.unused_data or self._stream.unconsumed_tail
        self._is_done = not (self._more_to_come or self._unread or body)
        if self._is_done and not (self._stream.eof or self._is_empty):
            raise InvalidInput("the body's gzip is cut short. Send it whole.")
        return {"type": "http.request", "body": body, "more_body": not self._is_done}
