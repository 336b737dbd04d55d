"""SHA-256 that can be saved between blocks and resumed, through OpenSSL's own code.

A file's segments can then be hashed side by side, each from the state saved before it. If every
segment ends in the next one's starting state, the first starts from SHA-256's initial value and
the last gives the signed digest, that is plain SHA-256 computed out of order. A wrong state can
only break the chain, so it cannot make a bad file pass.
"""

import ctypes
import hashlib
import struct
from functools import cache

BLOCK_BYTES = 64


class _Context(ctypes.Structure):
    """OpenSSL's SHA256_CTX. The self-test fails on a build that lays it out differently."""

    _fields_ = (
        ("h", ctypes.c_uint32 * 8),
        ("bits_low", ctypes.c_uint32),
        ("bits_high", ctypes.c_uint32),
        ("block", ctypes.c_uint32 * 16),
        ("buffered", ctypes.c_uint),
        ("digest_length", ctypes.c_uint),
        ("spare", ctypes.c_ubyte * 256),
    )


class Sha256:
    """Starts from the initial value, or from `state` as it stood after `offset` bytes."""

    def __init__(self, library: ctypes.CDLL, state: str | None = None, offset: int = 0) -> None:
        if offset % BLOCK_BYTES or (state is None) != (offset == 0):
            raise ValueError("a saved state belongs to a whole number of blocks")
        self._library = library
        self._context = _Context()
        self._pointer = ctypes.byref(self._context)
        self._call(library.SHA256_Init(self._pointer))
        if state is not None:
            self._context.h[:] = struct.unpack(">8I", bytes.fromhex(state))
            self._context.bits_high, self._context.bits_low = divmod(offset * 8, 2**32)

    @staticmethod
    def _call(status: int) -> None:
        if status != 1:
            raise OSError("OpenSSL's SHA-256 failed")

    def update(self, data: memoryview) -> None:
        """Hash more bytes. `data` is only read, but ctypes demands that it be writable."""
        if data:
            address = ctypes.byref(ctypes.c_char.from_buffer(data))
            size = ctypes.c_size_t(len(data))
            self._call(self._library.SHA256_Update(self._pointer, address, size))

    def state(self) -> str:
        """The eight state words, in hex."""
        if self._context.buffered:
            raise ValueError("a state can be saved only between blocks")
        return struct.pack(">8I", *self._context.h).hex()

    def hexdigest(self) -> str:
        """The digest of all that was hashed. It ends the computation."""
        digest = ctypes.create_string_buffer(32)
        self._call(self._library.SHA256_Final(digest, self._pointer))
        return digest.raw.hex()


@cache
def load() -> ctypes.CDLL | None:
    """The OpenSSL that hashlib already uses, if it passes the self-test. Else use hashlib."""
    try:
        import _hashlib

        library = ctypes.CDLL(getattr(_hashlib, "__file__", None))
        return library if _self_test(library) else None
    except (ImportError, OSError, AttributeError, TypeError, ValueError):
        return None


def _self_test(library: ctypes.CDLL) -> bool:
    data = memoryview(bytearray(range(251)) * 2)
    first = Sha256(library)
    first.update(data[:128])
    second = Sha256(library, first.state(), 128)
    second.update(data[128:])
    return second.hexdigest() == hashlib.sha256(data).hexdigest()
