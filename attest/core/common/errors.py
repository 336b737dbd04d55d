"""Every error that attest raises on purpose, under one root."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, ClassVar

from attest.core.common.codes import Code, Reason

if TYPE_CHECKING:
    from attest.core.decision.results import Verification

BAD_INPUT = Code(
    "bad-input",
    "error",
    "An argument or a file cannot be used as it is.",
    "The message names the file, the cause and the fix.",
)
LIMIT_EXCEEDED = Code(
    "limit-exceeded",
    "error",
    "An input is larger, deeper or more numerous than the stated limits.",
    "Split or trim the input.",
)
MISSING_DEPENDENCY = Code(
    "missing-dependency",
    "error",
    "An extra or a system library is not installed.",
    "Install what the message names.",
)

_REASONS_SHOWN = 10


class AttestError(Exception):
    """The root of attest's errors. `reasons` says why, with stable codes."""

    exit_code: ClassVar[int] = 2

    def __init__(self, *reasons: Reason) -> None:
        self.reasons: tuple[Reason, ...] = reasons
        super().__init__(self._describe(reasons))

    @staticmethod
    def _describe(reasons: Sequence[Reason]) -> str:
        lines = [f"{reason.message} {reason.remedy}" for reason in reasons[:_REASONS_SHOWN]]
        if len(reasons) > _REASONS_SHOWN:
            lines.append(f"And {len(reasons) - _REASONS_SHOWN:,} more.")
        return "\n".join(lines)

    def __reduce__(self) -> tuple[object, ...]:
        # Subclasses have their own constructors; this lets all of them cross a process pool.
        return (type(self).__new__, (type(self), *self.args), self.__dict__)


class InputError(AttestError):
    """Could not run: wrong usage, unreadable or unknown input, or a limit exceeded."""

    def __init__(self, cause: str, fix: str, code: Code = BAD_INPUT) -> None:
        super().__init__(code(cause, remedy=fix))


class Denied(AttestError):
    """Authentic, but refused by policy. `result` is the whole verification, where there is one."""

    exit_code = 1

    def __init__(self, *reasons: Reason, result: "Verification | None" = None) -> None:
        super().__init__(*reasons)
        self.result = result


class NotAuthentic(AttestError):
    """The signature, the signer, the model's files or the passport's contents do not match."""

    exit_code = 3


@contextmanager
def about(whose: str) -> Iterator[None]:
    """Open the message of any error in the block by naming the release that it concerns."""
    try:
        yield
    except AttestError as error:
        AttestError.__init__(error, *(reason.about(whose) for reason in error.reasons))
        raise
