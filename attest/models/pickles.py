"""Telling a pickle from other bytes. This names a file's type; judging it is a scanner's job.

Old pickle protocols have no magic number, and a pickle acts before it reaches its end. So this
steps over the opcodes as an unpickler would, tracks only the stack's depth, and builds nothing.
"""

import pickletools
import re
from typing import IO

_OPCODES = {ord(opcode.code): opcode for opcode in pickletools.opcodes}
_IMPORTS = frozenset(["GLOBAL", "STACK_GLOBAL", "INST"])
_CALLS = frozenset(["REDUCE", "INST", "OBJ", "NEWOBJ", "NEWOBJ_EX", "BUILD"])
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_DOTTED_NAME = re.compile(rb"[\w.\x80-\xff/-]+\n")
# How a line must begin for any unpickler to take it as this opcode's argument.
_LINE_STARTS = {
    **dict.fromkeys(["INT", "LONG", "GET", "PUT"], b"+-0123456789\0"),
    "FLOAT": b"+-.0123456789iInN",
    "STRING": b"'\"",
}
_MOST_OPCODES = 1_000_000
_LINE_CHUNK = 65_536


class _NotAPickle(Exception):
    """An unpickler would have stopped here."""


def could_start_pickle(head: bytes) -> bool:
    """A quick test that rules out most files before their opcodes are followed."""
    opcode = _OPCODES.get(head[0]) if head else None
    return opcode is not None and not opcode.stack_before


def is_pickle(stream: IO[bytes]) -> bool:
    """Whether loading the stream as a pickle would call something, or would succeed."""
    marks = [0]  # How many objects lie above each mark.
    declared = imported = False
    previous = ""
    try:
        for count in range(_MOST_OPCODES):
            byte = stream.read(1)
            if not byte:
                raise EOFError
            opcode = _OPCODES.get(byte[0])
            if opcode is None:
                return False
            if opcode.name == "FRAME":
                # Unpicklers differ on data that crosses a frame's end. So any frame of a plausible
                # length makes this a pickle.
                if length := int.from_bytes(stream.read(8), "little"):
                    return length < 2**48
                continue
            _skip_argument(opcode, stream)
            _move_stack(opcode, marks)
            declared |= count == 0 and opcode.name == "PROTO"
            imported |= opcode.name in _IMPORTS
            # A list of labels, one to a line, such as "cat, dog, cow, horse, bird", reads as
            # GLOBAL, GLOBAL, BUILD. So BUILD straight after GLOBAL does not count as a call.
            calls = opcode.name in _CALLS and (previous, opcode.name) != ("GLOBAL", "BUILD")
            previous = opcode.name
            if imported and (declared or calls or opcode.name == "STOP"):
                return True
            if opcode.name == "STOP":
                # Loaders read pickles one after another, so a harmless first one settles nothing.
                position = stream.tell()
                if declared or (count > 1 and not stream.read(1)):
                    return True
                stream.seek(position)
                marks = [0]
    except EOFError:
        return declared and count > 1
    except _NotAPickle:
        return False
    return True  # Still a valid pickle after more opcodes than any other format has by chance.


def _skip_argument(opcode: pickletools.OpcodeInfo, stream: IO[bytes]) -> None:
    if opcode.arg is None:
        return
    size = opcode.arg.n
    if opcode.name == "PROTO":
        if stream.read(1) > b"\x05":
            raise _NotAPickle
    elif opcode.name in ("GLOBAL", "INST"):
        for _ in range(2):
            line = stream.readline(_LINE_CHUNK)
            if not _DOTTED_NAME.fullmatch(line):
                raise _NotAPickle
    elif size == pickletools.UP_TO_NEWLINE:
        line = stream.readline(_LINE_CHUNK)
        if opcode.name in _LINE_STARTS and line.lstrip()[:1] not in _LINE_STARTS[opcode.name]:
            raise _NotAPickle
        if opcode.name == "PERSID" and not line.isascii():  # Such as the start of a ZIP, "PK".
            raise _NotAPickle
        while not line.endswith(b"\n"):
            if not (line := stream.readline(_LINE_CHUNK)):
                raise EOFError
    else:
        if size < 0:
            size = int.from_bytes(stream.read(_LENGTH_BYTES[size]), "little")
        if size > 2**48:
            raise _NotAPickle
        try:
            stream.seek(stream.tell() + size)
        except OSError:  # Further than the file system reaches.
            raise EOFError from None


def _move_stack(opcode: pickletools.OpcodeInfo, marks: list[int]) -> None:
    if opcode.name == "MARK":
        marks.append(0)
        return
    taken = opcode.stack_before
    if pickletools.markobject in taken or (opcode.name == "POP" and not marks[-1]):
        if len(marks) == 1:
            raise _NotAPickle
        marks.pop()
        taken = taken[: taken.index(pickletools.markobject)] if opcode.name != "POP" else []
    if len(taken) > marks[-1]:
        raise _NotAPickle
    marks[-1] += len(opcode.stack_after) - len(taken)
