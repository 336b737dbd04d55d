"""Finding private keys among a model's files, by content.

A key is known by its structure, so the words alone, as in a vocabulary or a manual, are no key.
Nothing is decrypted or loaded.
"""

import base64
import bz2
import codecs
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO

from attest.core.common import limits
from attest.core.common.codes import Code
from attest.core.common.errors import InputError
from attest.core.common.text import some
from attest.disk.paths import os_errors
from attest.models.hashed import HashedModel

PRIVATE_KEY = Code(
    "private-key-in-model",
    "error",
    "One of the model's files holds a private key, which would ship with the weights.",
    "Move it out of the model's folder, and sign again. Replace the key if it was ever uploaded.",
)

# No key in text form is longer than this.
_KEY_BYTES = 32 * 1024
_MOST_MEMBERS = 1000

_ARMOUR = re.compile(rb"PRIVATE KEY(?: BLOCK)? ?----([^-]*+(?:-[^-]++)*+)---- ?-?END ")
_LINE_END = re.compile(rb"(?:(?<!\\)\\++[rn]|&#(?:1[03]|x[ADad]);|[\r\n])")
_HEADER = re.compile(rb"\b(?:Proc-Type|DEK-Info|Version|Comment|Subject): (?:\S+|.*)")
_NOT_BASE64 = re.compile(rb"[^A-Za-z0-9+/]+")
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{64}[A-Za-z0-9+/\r\n]*+")
# Turns each of those letters into A. That shows at once whether a text has such a run.
_AS_A = bytes(65 if not _NOT_BASE64.match(bytes([byte])) else 32 for byte in range(256))
_OTHER_TEXT = (
    (b"Private-Lines: ", re.compile(rb"Private-Lines: \d+\s+[A-Za-z0-9+/]{40}")),  # PuTTY.
    (b"AGE-SECRET-KEY-1", re.compile(rb"AGE-SECRET-KEY-1[0-9A-Z]{58}")),
    (b'"kty', re.compile(rb'"d\\?"\s*:\s*\\?"[\w-]{42}')),  # A JSON Web Key's private part.
)

_LENGTH = rb"(?:[\x00-\x80]|\x81.|\x82..|\x83...)"
_PKCS = rb"\x2a\x86\x48\x86\xf7\x0d\x01"
_DER = re.compile(
    rb"\x30%(length)s(?:"
    rb"\x02\x01[\x00\x01]\x30%(length)s\x06"  # PKCS#8.
    rb"|\x02\x01[\x00\x01]\x02(?:[\x40\x41]|\x81.|\x82..)"  # RSA and DSA.
    rb"|\x02\x01\x01\x04[\x14-\x42]"  # SEC1.
    rb"|\x30%(length)s\x06.%(pkcs)s[\x05\x0c]"  # Encrypted PKCS#8.
    rb")" % {b"length": _LENGTH, b"pkcs": _PKCS},
    re.DOTALL,
)
# PKCS#12 and Java's two older stores. One that holds only certificates has none of the key bags.
_STORE = re.compile(rb"\x30%s\x02\x01\x03\x30|\xfe\xed\xfe\xed|\xce{4}" % _LENGTH, re.DOTALL)
_KEY_BAG = re.compile(_PKCS + rb"\x0c\x0a\x01[\x01\x02]|\x2b\x06\x01\x04\x01\x2a\x02[\x11\x13]\x01")
# An OpenPGP secret key's packet: its length, version, time and algorithm.
_OPENPGP = re.compile(rb"(?:\x94(.)|\x95(..)|\xc5(..?))[\x04-\x06].{4}[\x01\x11\x13\x16\x1b]", re.S)
# OpenSSH, ssh.com and cosign.
_MAGIC = (b"openssh-key-v1\0", b"\x3f\x6f\xf9\xeb\0\0", b'{"kdf":{"name":"scrypt"')
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}


def refuse_private_keys(hashed: HashedModel) -> None:
    """Raise if a file that would be signed holds a private key."""
    source, found = hashed.listing.source, []
    for name, file in hashed.manifest.files.items():
        if file.size <= limits.KEY_BYTES:
            holds_key = holds_private_key(source.head(name, file.size))
        else:
            with os_errors("read", name), source.open(name) as stream:
                holds_key = file.type in ("data", "python") and _text_holds_key(stream)
        if holds_key:
            found.append(name)
    if found:
        cause = f"The model holds a private key, which would ship with it: {some(found)}."
        raise InputError(cause, PRIVATE_KEY.remedy, PRIVATE_KEY)


def holds_private_key(data: bytes) -> bool:
    """Whether a small file is a private key, quotes one, or is an archive that holds one."""
    return _is_or_quotes_key(data) or any(map(_is_or_quotes_key, _members(data)))


def _is_or_quotes_key(data: bytes) -> bool:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    if _is_key(data) or _quotes_key(data):
        return True
    if len(data) > _KEY_BYTES or b"\0" in data or b"A" * 64 not in data.translate(_AS_A):
        return False
    # Settings files keep keys in base64, as a Kubernetes secret does.
    decoded = (_decode(run[0]) for run in _BASE64.finditer(data))
    return any(_is_key(inner) or _quotes_key(inner) for inner in decoded)


def _text_holds_key(stream: IO[bytes]) -> bool:
    """Search a large file to its end if it is text. Of weights, only the start is read."""
    data = stream.read(_KEY_BYTES)
    is_text = b"\0" not in data and data.decode(errors="replace").count("\ufffd") < 100
    while not (found := _quotes_key(data)) and is_text and (more := stream.read(limits.MIB)):
        data = data[-_KEY_BYTES:] + more
    return found


def _is_key(data: bytes) -> bool:
    """Whether these bytes are a key in one of the binary forms."""
    if _DER.match(data):
        return data[1] == 0x80 or _der_size(data) <= len(data)
    if _STORE.match(data):
        return _KEY_BAG.search(data) is not None
    if packet := _OPENPGP.match(data):
        size = int.from_bytes(packet[packet.lastindex or 0])
        if packet[3] and size > 255:
            size -= 192 * 255
        # Random bytes can begin so too. In a key, a user's name or a signature comes next.
        return data[packet.end() - 6 + abs(size) :].startswith((b"\xb4", b"\xcd", b"\xc2"))
    return data.startswith(_MAGIC)


def _der_size(data: bytes) -> int:
    extra = max(data[1] - 0x80, 0)
    return 2 + extra + (int.from_bytes(data[2 : 2 + extra]) if extra else data[1])


def _quotes_key(text: bytes) -> bool:
    """Whether a key in text form lies anywhere in the text, however it is quoted or indented."""
    start = text.find(b"PRIVATE KEY")
    while start >= 0:
        following = text.find(b"PRIVATE KEY", start + 1)
        stop = min(start + _KEY_BYTES, len(text) if following < 0 else following)
        if armour := _ARMOUR.match(text, start, stop):
            lines = _LINE_END.sub(b"\n", armour[1])
            body = _decode(_HEADER.sub(b"", lines))
            # The oldest encrypted form has nothing but a header to know it by.
            if _is_key(body) or (b"DEK-Info: " in lines and len(body) >= 96):
                return True
        start = following
    return any(mark in text and form.search(text) for mark, form in _OTHER_TEXT)


def _decode(text: bytes) -> bytes:
    letters = _NOT_BASE64.sub(b"", text)
    return base64.b64decode(letters + b"A" * (-len(letters) % 4))


def _members(data: bytes) -> Iterator[bytes]:
    """The files in an archive that are small enough to be keys. A broken archive ends early."""
    with suppress(Exception):  # Each archive library has its own errors.
        if data.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                for info in archive.infolist()[:_MOST_MEMBERS]:
                    if info.file_size <= _KEY_BYTES and info.compress_type <= zipfile.ZIP_DEFLATED:
                        with archive.open(info) as member:
                            yield member.read(_KEY_BYTES)
        if unpack := _UNPACKERS.get(data[:2]):
            yield (data := unpack(io.BytesIO(data)).read(4 * limits.KEY_BYTES))
        if data.startswith(b"ustar", 257):
            with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as tar:
                for entry in islice(tar, _MOST_MEMBERS):
                    if entry.isfile() and (content := tar.extractfile(entry)):
                        yield content.read(_KEY_BYTES)
