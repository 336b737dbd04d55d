"""The verifier's policy: `policy.toml` as frozen types, with its defaults."""

from collections.abc import Container, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, create_model, model_validator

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

    #: The stages at which any reason denies a release. Letter case is ignored.
    protected: tuple[Text, ...] = ("production", "prod", "release")
    #: The stages at which reasons are listed and the release is allowed. A stage that is in neither
    #: list is an error.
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

    #: How many different approvers must have signed off.
    required: Annotated[int, Field(ge=0)] = 0


class LogSettings(Frozen):
    """The policy's `[log]`. Paths are relative to the policy's file."""

    #: The release log: a folder, or an `s3://` or `https://` URL.
    url: Text | None = None
    #: The log's public key.
    key: Text | None = None
    #: A saved copy of the log's `checkpoint`, which the log must continue.
    pin: Text | None = None
    #: Public keys, each of which must have cosigned the log.
    cosigners: tuple[Text, ...] = ()
    #: How old the log's last entry may be, in place of the age that the log states.
    max_age_hours: Hours | None = None


class Demands(Frozen):
    """What a policy demands of a release, and may also demand of one component."""

    #: The kinds that need passing evidence. By default that is `model-scan`, and for a model that a
    #: reward trained also `reward-validity` and `verifier-reliability`.
    require: tuple[Kind, ...] | None = None
    #: Signed exclusions, such as `.venv`, that may hide code or files that a loader picks up.
    allow_exclusions: tuple[str, ...] = ()
    #: Globs of documents, such as `README.md`, that may differ from what was signed.
    allow_changes: tuple[Text, ...] = ()
    #: Stand-ins for a real model whose numbers are judged anyway: `synthetic`, `dummy`, `mockllm`,
    #: `test`, and `sample` for made-up figures.
    accept_backends: tuple[str, ...] = ()
    #: Admit models behind an API: all of them, or globs of `PROVIDER/NAME[@VERSION]`.
    accept_hosted: tuple[Text, ...] | bool = added(False)
    #: Admit third parties' models without reward evidence: all of them, or globs of sources.
    accept_upstream: tuple[Text, ...] | bool = added(False)
    #: The kinds whose evidence must be tied to the weights. There must be evidence of each.
    require_digest: tuple[Kind, ...] = ()
    #: The kinds whose figures attest must have worked out from single items. `true` means
    #: `evaluation`, and `adversarial-test` if there is any.
    require_recomputed: tuple[Kind, ...] | bool = added(())
    #: Demand a proven signing time. An endorsement without one cannot vouch, approve or waive.
    require_timestamp: bool = False
    #: The name that the release must have.
    model_name: Text | None = None
    #: The fewest samples for a pass, where a kind's table sets none. Unset, it is 30.
    min_samples: Samples | None = added(None)
    #: Deny a release if the log holds a later one of its name that would be allowed.
    require_latest: bool = added(False)

    #: The age past which evidence is inconclusive, by kind or as `default`. It counts from the
    #: report's date or from its signing, whichever is earlier.
    max_age_days: dict[Kind | Literal["default"], Annotated[int, Field(ge=0, le=100_000)]] = {}
    #: For each kind, the names of the only signers who may vouch for it. Others can still deny.
    suppliers: dict[Kind, tuple[Text, ...]] = {}
    approvals: Approvals = Field(default_factory=Approvals)


# What a policy requires of a system and does not pass on to its components.
_OF_THE_WHOLE = (
    *("require", "require_digest", "require_recomputed", "require_timestamp", "require_latest"),
    *("model_name", "approvals", "baseline"),
)


class ComponentPolicy(Demands):
    """The policy's `[components.NAME]`. Each key that it sets takes the place of the policy's."""

    #: Whether a release may lack this component.
    optional: bool = False


class Policy(Demands):
    """What a verifier demands. Every key is optional."""

    #: Where the last release comes from, unless `--baseline` names it: the release log, or the copy
    #: that was signed into the passport.
    baseline: Literal["log", "signed"] | None = added(None)
    stages: Stages = Field(default_factory=Stages)
    signers: tuple[NamedSigner, ...] = ()
    revoked: Revoked = Field(default_factory=Revoked)
    log: LogSettings | None = added(None)
    components: dict[Text, ComponentPolicy] = added({})
    _by_name: "Policy | None" = PrivateAttr(None)

    @model_validator(mode="after")
    def _names_signers_that_exist(self) -> Self:
        known = {fold(signer.name) for signer in self.signers}
        approvers = {fold(signer.name) for signer in self.signers if "approver" in signer.roles}
        for demands in list[Demands]([self, *self.components.values()]):
            for kind, names in demands.suppliers.items():
                if name := next((name for name in names if fold(name) not in known), None):
                    raise ValueError(f"suppliers.{kind} names {name!r}, who is not in [[signers]]")
            if demands.approvals.required > len(approvers):
                raise ValueError(
                    f"approvals.required is {demands.approvals.required}, "
                    f"but [[signers]] names {len(approvers)} with the role approver"
                )
        return self

    def for_component(self, name: str) -> "Policy":
        """The policy that a component is held to: these limits, and its own table's demands."""
        table, default = self.components.get(name, ComponentPolicy()), type(self)()
        asked = {key: getattr(table, key) for key in table.model_fields_set - {"optional"}}
        nested = {
            key.removeprefix(f"{name}/"): inner
            for key, inner in self.components.items()
            if key.startswith(f"{name}/")
        }
        policy = self.model_copy(
            update={key: getattr(default, key) for key in _OF_THE_WHOLE}
            | {key: _over(getattr(self, key), value) for key, value in asked.items()}
            | {"components": nested}
        )
        policy._by_name = default.model_copy(update=asked)
        return policy

    @property
    def calls_for(self) -> "Policy":
        """The settings that call for evidence. For a component, those in its own table."""
        return self._by_name or self

    def tables(self) -> dict[str, Rules]:
        """The kinds' own tables, which `policy_type` adds to this class as fields."""
        return {name.replace("_", "-"): table for name, table in self if isinstance(table, Rules)}

    @property
    def compared_kinds(self) -> list[str]:
        """The kinds that a setting compares with the last release."""
        return [kind for kind, rules in self.tables().items() if rules.needs_baseline()]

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


def _over(inherited: Any, own: Any) -> Any:
    """A component's setting. A table keeps the policy's keys that the component's does not set."""
    if isinstance(own, Rules):
        # It is built anew, since a copy would keep what the table has worked out from its keys.
        tables = (inherited, own)
        return type(own)(
            **{key: getattr(one, key) for one in tables for key in one.model_fields_set}
        )
    return inherited | own if isinstance(own, dict) else own


def admits(accepted: tuple[str, ...] | bool, *labels: str) -> bool:
    """Whether accept_hosted or accept_upstream admits the model that has these labels."""
    if isinstance(accepted, bool):
        return accepted
    return any(fnmatchcase(fold(label), fold(glob)) for glob in accepted for label in labels)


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
    doc = ComponentPolicy.__doc__
    own: Any = create_model("ComponentPolicy", __base__=ComponentPolicy, __doc__=doc, **fields)
    fields["components"] = dict[Text, own], added({})
    return create_model("Policy", __base__=Policy, __doc__=Policy.__doc__, **fields)


def read_policy(table: Mapping[str, Any], name: str) -> Policy:
    """The policy in a parsed `policy.toml`. Errors call the file `name`."""
    try:
        return validate(policy_type(KINDS if "components" in table else table), table, name)
    except InputError:
        # Validate again with every kind's table, so that the error says where a stray key belongs.
        return validate(policy_type(), table, name)


def in_full(policy: Policy) -> Policy:
    """The policy with the defaults of every table that it leaves out."""
    return policy_type().model_construct(**dict(policy))
