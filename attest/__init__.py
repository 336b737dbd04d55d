"""Signed model passports: these are the weights, this is their evidence, and it holds."""

from attest.core.common.optional import is_verifier_only, on_first_use
from attest.core.common.version import __version__ as __version__

# Each public name, with the module that defines it. `__init__.pyi` repeats them for type checkers.
_PUBLIC = {
    "AttestError": "core.common.errors",
    "Denied": "core.common.errors",
    "InputError": "core.common.errors",
    "NotAuthentic": "core.common.errors",
    "Check": "core.decision.results",
    "Signed": "core.decision.results",
    "Verification": "core.decision.results",
    "check": "operations.check",
    "finding": "operations.finding",
    "incident": "operations.incident",
    "publish": "operations.publish",
    "overlap": "operations.overlap",
    "pull": "operations.pull",
    "Reported": "operations.report",
    "report": "operations.report",
    "run": "operations.run",
    "save_predictions": "operations.save_predictions",
    "save_scores": "operations.save_scores",
    "sign": "operations.sign",
    "verify": "operations.gate",
    "SigningKey": "signing.signing_key",
}
_IN_THE_VERIFIER = ["AttestError", "Denied", "InputError", "NotAuthentic", "Verification", "verify"]
__all__ = _IN_THE_VERIFIER if is_verifier_only() else sorted(_PUBLIC)
__getattr__ = on_first_use(__name__, _PUBLIC)


def __dir__() -> list[str]:
    return __all__
