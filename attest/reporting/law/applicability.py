"""Whether an article applies, and from when. This follows the signer's declarations alone."""

from datetime import date
from typing import Literal

from attest.core.common.base import Frozen
from attest.core.formats.release import AiAct
from attest.reporting.law.ai_act import Article, Duty


class Applicability(Frozen):
    state: Literal["applies", "does-not-apply", "undetermined"]
    explanation: str
    applies_from: date | None = None


def undeclared(declared: AiAct) -> str:
    """What the signer left out that applicability turns on, or nothing."""
    given = {"role": declared.role, "classification": declared.classification}
    return " or ".join(name for name, value in given.items() if not value)


def applicability(article: Article, declared: AiAct, today: date) -> Applicability:
    if absent := undeclared(declared):
        return Applicability(
            state="undetermined",
            explanation=f"The signer declared no {absent}, so this report cannot say whether the "
            "article applies. It is shown in case it does.",
        )
    starts = [article.starts[name] for name in declared.classification if name in article.starts]
    if not starts:
        why = (article.outside[name] for name in declared.classification if name in article.outside)
        usual = f"It binds {article.binds}."
        return Applicability(state="does-not-apply", explanation=next(why, usual))
    if declared.role != "provider":
        return Applicability(
            state="does-not-apply",
            explanation=f"The signer declared the role of {declared.role}, and these duties fall "
            "on the provider. Rebranding or substantially changing a product can make one its "
            "provider.",
        )
    start, placed = min(starts), declared.placed_on_market
    if article.older_models_from and placed and placed < start:
        start = article.older_models_from
    when = f"has applied since {start}" if start <= today else f"will apply from {start}"
    return Applicability(
        state="applies",
        explanation=f"On the role and classification that the signer declared, it {when}.",
        applies_from=start,
    )


def exemption(duty: Duty, article: Applicability, declared: AiAct) -> str:
    """Why a provision asks nothing of this release, or nothing if it does ask."""
    if duty.no_duty:
        return duty.no_duty
    if article.state == "does-not-apply":
        return "The article does not apply, on the signer's declaration."
    if duty.only_if_learning and declared.learns_after_release is False:
        return "The signer declared that the system does not learn after release."
    plain = "gpai" in declared.classification and not systemic(declared)
    if duty.unless_open and declared.open_licence and plain:
        return "The signer declared an open licence and no systemic risk (Article 53(2))."
    return ""


def systemic(declared: AiAct) -> bool:
    return "gpai-systemic-risk" in declared.classification


def retain_until(declared: AiAct, years: int) -> date | None:
    """From the later of its placing on the market and its putting into service."""
    placed = max(filter(None, (declared.placed_on_market, declared.put_into_service)), default=None)
    if placed is None or placed.year + years > date.max.year:
        return None
    if (placed.month, placed.day) == (2, 29):
        placed = date(placed.year, 3, 1)
    return placed.replace(year=placed.year + years)
