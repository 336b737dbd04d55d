"""The examiners of pickles and archives by themselves, on bytes. Nothing here is ever loaded."""

import io

from attest.core.evidence.kinds.model_scan.imports import is_allowed
from attest.scanning.examiner import HEAD_BYTES, Seen
from attest.scanning.formats import archives, pickles, skops

EXAMINERS = (pickles, archives, skops)


def look(content, name="model.pkl"):
    def inner(name, stream, depth=[]):  # noqa: B006
        if len(depth) > 4:
            seen.unread.append("is nested too deeply")
            return
        head = stream.read(HEAD_BYTES)
        depth.append(name)
        try:
            for examiner in EXAMINERS:
                if examiner.claims(name, head):
                    stream.seek(0)
                    examiner.examine(name, stream, seen)
        finally:
            depth.pop()

    seen = Seen(inner)
    inner(name, io.BytesIO(content) if isinstance(content, bytes) else content)
    return seen


def faults(seen):
    return [*seen.dangers, *seen.code, *seen.unread, *seen.broken, *seen.mislabelled]


def objections(seen):
    """Why the default policy would not pass it."""
    return [*sorted(name for name in seen.imports if not is_allowed(name)), *faults(seen)]
