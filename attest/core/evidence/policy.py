"""The verifier's policy: `policy.toml` as frozen types, with its defaults."""

from collections.abc import Container, Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, model_validator

from attest.core.common.base import Frozen, Severity, Text, added
from attest.core.common.errors import InputError
from attest.core.common.text import fold
from attest.core.common.validation import validate
from attest.core.evidence.registry import KINDS, REWARD_TESTS, SCAN, Kind, load_kind
from attest.core.formats.identity import NamedSigner, Revoked
from attest.core.formats.log_entries import Hours
from attest.core.measure.estimate import Samples


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


FailAt = Annotated[Severity, BeforeValidator(_lower)]


class Stages(Frozen):
    """The policy's `[stages]`. Only a protected stage denies."""

    protected: tuple[Text, ...] = ("production", "prod", "release")
    open: tuple[Text, ...] = ("dev", "development", "test", "staging")

    @model_validator(mode="after")
    def _no_stage_is_both(self) -> Self:
        # Protecting a stage that is open by default needs no second list. Opening one does.
        both = {fold(stage) for stage in self.protected} & {fold(stage) for stage in self.open}
        if both and "open" in self.model_fields_set:
            raise ValueError(f"{', '.join(sorted(both))} is both protected and open; list it once")
        return self

    def is_protected(self, stage: str) -> bool:
        """Whether reasons deny at this stage. Raises for a stage that is in neither list."""
        if fold(stage) in map(fold, self.protected):
            return True
        if fold(stage) in map(fold, self.open):
            return False
        raise InputError(
            f"The stage {stage!r} is neither protected ({', '.join(self.protected)}) "
            f"nor open ({', '.join(self.open)}).",
            "Use one of these, or add it under [stages] in the policy.",
        )


class Rules(Frozen):
    """One kind's table in the policy. Each kind declares its own, beside its record."""

    @classmethod
    def of(cls, policy: "Policy") -> Self:
        """This kind's table in a policy, or its defaults."""
        tables = (table for table in vars(policy).values() if isinstance(table, cls))
        return next(tables, None) or cls()

    def describe(self) -> str:
        """The table in words, for a report."""
        return ", ".join(f"{key} = {value}" for key, value in self)

    def limits(self) -> list[str]:
        """The keys that call for evidence of this kind. A default does not, nor does a list."""
        defaults = type(self)()
        return [
            key
            for key, value in self
            if value != getattr(defaults, key) and not isinstance(value, tuple)
        ]

    def needs_baseline(self) -> bool:
        """Whether a setting compares this kind with the last release."""
        return False


class Approvals(Frozen):
    """The policy's `[approvals]`."""

    required: Annotated[int, Field(ge=0)] = 0


class LogSettings(Frozen):
    """The policy's `[log]`. Paths are relative to the policy's file."""

    url: Text | None = None
    key: Text | None = None
    # A saved checkpoint, which the log must continue.
    pin: Text | None = None
    cosigners: tuple[Text, ...] = ()
    # In place of the age that the log states for itself.
    max_age_hours: Hours | None = None


class Policy(Frozen):
    """What a verifier demands. Every key is optional."""

    require: tuple[Kind, ...] | None = None
    allow_exclusions: tuple[str, ...] = ()
    allow_changes: tuple[Text, ...] = ()
    accept_backends: tuple[str, ...] = ()
    require_digest: tuple[Kind, ...] = ()
    require_recomputed: tuple[Kind, ...] | bool = added(())
    require_timestamp: bool = False
    model_name: Text | None = None
    # For the kinds whose own tables set none.
    min_samples: Samples | None = added(None)
    # Where the last release comes from, unless --baseline names it.
    baseline: Literal["log", "signed"] | None = added(None)
    require_latest: bool = added(False)

    stages: Stages = Field(default_factory=Stages)
    max_age_days: dict[Kind | Literal["default"], Annotated[int, Field(ge=0, le=100_000)]] = {}
    signers: tuple[NamedSigner, ...] = ()
    suppliers: dict[Kind, tuple[Text, ...]] = {}
    approvals: Approvals = Field(default_factory=Approvals)
    revoked: Revoked = Field(default_factory=Revoked)
    log: LogSettings | None = added(None)

    @model_validator(mode="after")
    def _names_signers_that_exist(self) -> Self:
        known = {fold(signer.name) for signer in self.signers}
        for kind, names in self.suppliers.items():
            for name in names:
                if fold(name) not in known:
                    raise ValueError(f"suppliers.{kind} names {name!r}, who is not in [[signers]]")
        approvers = {fold(signer.name) for signer in self.signers if "approver" in signer.roles}
        if self.approvals.required > len(approvers):
            raise ValueError(
                f"approvals.required is {self.approvals.required}, "
                f"but [[signers]] names {len(approvers)} with the role approver"
            )
        return self

    def tables(self) -> dict[str, Rules]:
        """The kinds' own tables, which `policy_type` adds to this class as fields."""
        return {name.replace("_", "-"): table for name, table in self if isinstance(table, Rules)}

    def required_kinds(self, reward_trained: bool) -> tuple[Kind, ...]:
        """The kinds that need passing evidence: `require`, or else the defaults."""
        if self.require is not None:
            return tuple(dict.fromkeys(self.require))
        return (SCAN, *REWARD_TESTS) if reward_trained else (SCAN,)

    def fewest_samples(self, rules: Rules) -> int | None:
        """The min_samples in a kind's table, or else the policy's. None leaves the default."""
        own: int | None = getattr(rules, "min_samples", None)
        return own or self.min_samples

    @property
    def recomputed_kinds(self) -> tuple[str, ...]:
        """The kinds that require_recomputed calls for. `true` calls for an evaluation."""
        listed = self.require_recomputed
        return ("evaluation",) if listed is True else listed or ()

    def wants_recomputed(self, kind: str) -> bool:
        """Whether stated figures of this kind are too little. `true` takes in attacks too."""
        is_attack = self.require_recomputed is True and kind == "adversarial-test"
        return is_attack or kind in self.recomputed_kinds

    def accepts_backend(self, backend: str) -> bool:
        """Whether numbers from this stand-in are judged as if they were real."""
        return fold(backend) in map(fold, self.accept_backends)

    def may_supply(self, kind: str, signer_name: str | None) -> bool:
        """Whether `[suppliers]` lets this signer vouch for this kind."""
        names = self.suppliers.get(kind)
        return names is None or (signer_name is not None and fold(signer_name) in map(fold, names))


def policy_type(kinds: Container[str] = KINDS) -> type[Policy]:
    """`Policy` with a field for the table of each of these kinds. Only they are imported."""
    return _policy_type(*(kind for kind in KINDS if kind in kinds))


@cache
def _policy_type(*kinds: str) -> type[Policy]:
    fields: dict[str, Any] = {
        kind.replace("-", "_"): (rules, Field(default_factory=rules, alias=kind))
        for kind in kinds
        if (rules := load_kind(kind).rules)
    }
    return create_model("Policy", __base__=Policy, __doc__=Policy.__doc__, **fields)


def read_policy(table: Mapping[str, Any], name: str) -> Policy:
    """The policy in a parsed `policy.toml`. Errors call the file `name`."""
    try:
        return validate(policy_type(table), table, name)
    except InputError:
        # Validate again with every kind's table, so that the error says where a stray key belongs.
        return validate(policy_type(), table, name)


def in_full(policy: Policy) -> Policy:
    """The policy with the defaults of every table that it leaves out."""
    return policy_type().model_construct(**dict(policy))
