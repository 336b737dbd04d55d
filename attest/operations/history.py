"""All that a decision takes from outside the passport: the log, the baseline, other passports."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime

from attest.authentic.public_keys import KeySource, parse_public_key, read_pem
from attest.authentic.trusted import Trust, key_in_policy
from attest.core.common.base import sha256
from attest.core.common.canonical import canonical
from attest.core.common.codes import Reason
from attest.core.common.errors import InputError, NotAuthentic
from attest.core.common.text import fold, release_title, utc
from attest.core.decision.assessing import assess, keeps_the_bar, shortfall, was_fit_to_release
from attest.core.decision.case import BaselineSource, Case, LaterRelease, LogView, Previous
from attest.core.decision.history import RUN_LEFT_OUT
from attest.core.decision.rules import NO_BASELINE
from attest.core.evidence.policy import LogSettings
from attest.core.formats.log_entries import Announcement, LoggedPassport, short_digests
from attest.core.formats.passport import Passport
from attest.disk.paths import StrPath, beside
from attest.disk.settings import PolicyFile
from attest.log.memory import Earlier, saved_checkpoint
from attest.log.reading import Found, Log, LogTrust
from attest.log.releases import Releases
from attest.log.storage import Storage, open_storage
from attest.operations import lineage
from attest.operations.clock import now
from attest.operations.nearby import adverse_elsewhere, of_same_weights
from attest.passports.opening import with_embedded
from attest.passports.packing import unpack
from attest.sources.source import Source
from attest.sources.urls import is_url

_OF_OTHER_FILES = (
    "Another of the model's files has changed since, so that run's reports no longer fit. Look at "
    "them, and say why they do not matter with `attest endorse --waive ID`."
)
_NAME_ONE = "Pass --baseline with the last release, or have it signed with that as its baseline."
# The passports of one release.
_Release = Sequence[Found[LoggedPassport]]


def log_named(log: StrPath | None, policy: PolicyFile) -> Storage | None:
    """The log that an argument or else the policy names. The word `none` names none."""
    settings = policy.policy.log
    if log is None and settings and (url := settings.url):
        return open_storage(url if is_url(url) else beside(policy.path, url))
    return None if log is None or log == "none" else open_storage(log)


def log_trust(key: KeySource | None, policy: PolicyFile) -> LogTrust:
    """What the policy demands of a log, under its key or the one that is given."""
    settings, pin = policy.policy.log or LogSettings(), None
    if settings.pin and policy.names_files:
        path = beside(policy.path, settings.pin)
        pin = Earlier(saved_checkpoint(path, "Pin a copy of LOG/checkpoint."), f"the pin {path}")
    own = key_in_policy(policy.signers, settings.key) if settings.key and key is None else None
    return LogTrust(
        key=own if key is None else parse_public_key(*read_pem(key)),
        pin=pin,
        cosigners=[key_in_policy(policy.signers, text) for text in settings.cosigners],
        max_age_hours=settings.max_age_hours,
    )


class History:
    """Opens the log, if there is one to consult, and completes cases from it."""

    def __init__(
        self,
        log: StrPath | None,
        log_key: KeySource | None,
        policy: PolicyFile,
        trust: Trust,
        at: datetime,
        extract: Storage | None = None,
    ) -> None:
        """`extract` is a log as a report saw it, which takes the place of any that is named."""
        self._policy, self._trust, self._at = policy.policy, trust, at
        # Both by the position of a release's first entry, since `status` asks again and again.
        self._standards: dict[int, Case | None] = {}
        self._successors: dict[int, LaterRelease | None] = {}
        self._components: dict[str, History] = {}
        self._is_passed_over, self.releases = log == "none", None
        if self._is_passed_over or (log, log_key, policy.policy.log) == (None, None, None):
            return
        storage = extract or log_named(log, policy)
        demands = replace(log_trust(log_key, policy), is_current=extract is None)
        if storage is None or demands.key is None:
            raise InputError(
                "A log is consulted by its place and its public key, and one of them is missing.",
                "Pass --log LOG --log-key KEY.pub, or set url and key under [log] in the policy.",
            )
        self._is_cosigned = bool(demands.cosigners)
        self.releases = Releases(Log(storage, demands), trust)
        self.releases.log.check_fresh(at, now())

    def complete(self, case: Case, near: Sequence[tuple[Source, Case]]) -> Case:
        """The case with all that is known of its weights. `near` are other passports on disk."""
        case = self._informed(case, near)
        if self.releases and isinstance(case.log, LogView):
            _, later = _around(case, self.releases)
            found = (self._successor(release, self.releases) for release in reversed(later))
            successor = next(filter(None, found), None)
            case = replace(case, log=case.log.model_copy(update={"replaced_by": successor}))
        return case

    def _informed(self, case: Case, near: Sequence[tuple[Source, Case]]) -> Case:
        components = (self._for(entry.name).complete(part, near) for entry, part in case.parts)
        case = replace(case, components=tuple(components))
        case, near = (
            lineage.with_ancestors(case, self._trust),
            of_same_weights(case.inventory, near),
        )
        reasons: list[Reason] = []
        if releases := self.releases:
            case = releases.joined(case)
            if isinstance(case.baseline, Case):
                case = replace(case, baseline=releases.joined(case.baseline))
            logged = list(releases.of_same_weights(case))
            # What was carried over entered the log with an earlier passport.
            times = (pair for _, other in logged for pair in other.logged_at.items())
            latest_first = sorted((*case.logged_at.items(), *times), reverse=True)
            case, near = replace(case, logged_at=dict(latest_first)), [*logged, *near]
            reasons = [*self._withdrawn_ancestors(case, releases), *_runs_left_out(case, releases)]
            notes = (*case.notes, *releases.log.notes)
            case = replace(case, log=self._view(case, releases), notes=notes)
        elif self._is_passed_over:
            case = replace(case, log="none")
        case = with_embedded(self._with_baseline(case), self._trust)
        reasons += adverse_elsewhere(case, near, self._trust, self._policy, self._at)
        return replace(case, elsewhere=(*case.elsewhere, *reasons))

    def _for(self, component: str) -> "History":
        """The same log, under a component's policy."""
        if component not in self._components:
            self._components[component] = own = copy(self)
            own._policy = self._policy.for_component(component)
            own._standards, own._successors, own._components = {}, {}, {}
        return self._components[component]

    def _view(self, case: Case, releases: Releases) -> LogView:
        log, checkpoint = releases.log, releases.log.tree.checkpoint
        copies = releases.with_digest(case.passport.digest)
        own = copies[0] if copies else None
        return LogView(
            origin=checkpoint.origin,
            size=checkpoint.size,
            root=b64encode(checkpoint.root).decode(),
            time=log.time,
            fresh_until=log.fresh_until,
            cosigned=log.vouched if self._is_cosigned else None,
            position=own and own.position,
            logged_at=own and own.time,
            replaced_by=None,
        )

    def _successor(self, release: _Release, releases: Releases) -> LaterRelease | None:
        """A later release, if it could be deployed. Otherwise nothing would be left to deploy."""
        first, trust = release[0], self._trust
        if first.position not in self._successors:
            cases = (
                case
                for case in releases.released(release)
                if all(_may_be_deployed(one.passport, trust) for one in case.tree())
            )
            allowed = (
                LaterRelease(
                    passport_digest=case.passport.digest,
                    version=first.entry.version,
                    logged_at=first.time,
                )
                for case in cases
                if all(
                    reason.code == NO_BASELINE.name
                    for reason in assess(self._informed(case, ()), self._policy, self._at).reasons
                )
            )
            self._successors[first.position] = next(allowed, None)
        return self._successors[first.position]

    def _withdrawn_ancestors(self, case: Case, releases: Releases) -> Iterator[Reason]:
        # The very passport that it names stands for those weights, as it may have been mended.
        logged = [found.entry for found in releases.with_digest(*case.ancestors)]
        named = [entry for entry in logged if entry.passport in case.ancestors]
        covered = {entry.weights for entry in named}
        for entry in (*named, *(entry for entry in logged if entry.weights not in covered)):
            ancestor = releases.open(entry)
            twins = (other for _, other in releases.of_same_weights(ancestor))
            yield from lineage.withdrawals_of(ancestor, self._policy, self._at, twins)

    def _with_baseline(self, case: Case) -> Case:
        """With the baseline that was given or, if the policy says so, the signer's or the log's."""
        source = self._policy.baseline
        if case.baseline is not None or source is None:
            return case
        if source == "signed":
            return self._as_signed(case) if case.passport.predicate.baseline else case
        logged = self._last_in_log(case)
        return replace(case, baseline=logged, baseline_from="log" if logged else None)

    def _as_signed(self, case: Case) -> Case:
        """The signer's choice stands, unless the release falls short of one that it passes over."""
        passport, policy, predicate = case.passport, self._policy, case.passport.predicate

        def without(cause: str) -> Case:
            return replace(case, baseline_fault=NO_BASELINE(cause, remedy=_NAME_ONE))

        if passport.releases.keys() != set(predicate.carried_releases):
            return without("This copy of the passport lacks an earlier release that was signed in.")
        try:
            chosen: Previous = (
                "none" if predicate.baseline == "none" else self._carried(case, predicate.baseline)
            )
        except NotAuthentic as error:
            cause = f"The signer's baseline is not authentic. {error.reasons[0].message}"
            return without(cause) if policy.compared_kinds else case
        options: list[tuple[Previous, BaselineSource]] = [(chosen, "signer")]
        if policy.compared_kinds:
            options += self._passed_over(case, chosen)
        cases = [replace(case, baseline=one, baseline_from=source) for one, source in options]
        if len(cases) > 1:
            compared = (one for one in cases if one.baseline != "none")
            return max(compared, key=lambda one: shortfall(one, policy, self._at))
        name = fold(predicate.release.name or "")
        for ancestor in predicate.lineage if chosen == "none" and policy.compared_kinds else ():
            if fold(ancestor.name or "") == name:
                title = release_title(ancestor.name, ancestor.version)
                return without(f"It was signed as a first release, but descends from {title}.")
        return cases[0]

    def _passed_over(self, case: Case, chosen: Previous) -> Iterator[tuple[Case, BaselineSource]]:
        """The log's last release, and those that `sign` saw, less strangers' and failed ones."""
        if isinstance(logged := self._last_in_log(case), Case):
            yield logged, "log"
        for digest in reversed(case.passport.predicate.earlier):
            with suppress(NotAuthentic):
                release = self._carried(case, digest)
                judged = with_embedded(replace(release, baseline=chosen), self._trust)
                if was_fit_to_release(judged, self._policy):
                    yield release, "earlier"

    def _carried(self, case: Case, digest: str | None) -> Case:
        """A release that the passport carries. Raises unless this verifier would trust it too."""
        files = unpack(case.passport.releases[str(digest)], "the carried passport")
        release = lineage.open_release(files, self._trust)
        return self.releases.joined(release) if self.releases else release

    def _last_in_log(self, case: Case) -> Previous | None:
        is_first = case.passport.predicate.baseline == "none"
        if self.releases is None:
            return None
        earlier, _ = _around(case, self.releases)
        standards = self._standards_among(earlier, self.releases)
        for standard in reversed(standards):
            if standard.inventory.differs_from(case.inventory):
                return standard
        # A new name must not be the way around the last release.
        oldest = next(self.releases.log.find(LoggedPassport, "release"), None)
        is_alone = oldest is None or oldest.entry.weights == case.inventory.short_weights
        is_new = not earlier and self._policy.model_name
        return "none" if standards or is_first or is_alone or is_new else None

    def _standards_among(self, earlier: Sequence[_Release], releases: Releases) -> list[Case]:
        """The first trusted release, and each one since that held up against the one before.

        Otherwise publishing a worse model twice would make it the standard.
        """
        standards: list[Case] = []
        for release in earlier:
            if (position := release[0].position) not in self._standards:
                held_up = [
                    case
                    for case in releases.released(release)
                    if not standards
                    or keeps_the_bar(
                        replace(case, baseline=standards[-1]),
                        self._policy,
                        case.passport.time.claimed,
                    )
                ]
                self._standards[position] = (
                    replace(held_up[0], signed_before=tuple(held_up[1:])) if held_up else None
                )
            standards += filter(None, [self._standards[position]])
        return standards


def _may_be_deployed(passport: Passport, trust: Trust) -> bool:
    is_revoked = not {passport.digest, passport.model_digest}.isdisjoint(trust.revoked_passports)
    return not is_revoked and not {"release", "component"}.isdisjoint(passport.signer.roles)


def _around(case: Case, releases: Releases) -> tuple[Sequence[_Release], Sequence[_Release]]:
    """The releases of this name that entered the log before it, and those that did after."""
    own = case.passport.predicate.release
    named = releases.named(own.name)
    for index, (first, *_) in enumerate(named):
        if (first.entry.weights, first.entry.version) == (
            case.inventory.short_weights,
            own.version,
        ):
            return named[:index], named[index + 1 :]
    return named, []


def _runs_left_out(case: Case, releases: Releases) -> Iterator[Reason]:
    passport, weights = case.passport, set(case.inventory.short_weights)
    held = {piece.run.announced for piece in passport.trusted_evidence() if piece.run}
    held.update(dropped.announced for dropped in passport.predicate.dropped)
    wholes = [weights, *(set(short_digests(whole)) for whole in case.inventory.loadable)]
    for _, time, entry in releases.log.find(Announcement, *(f"run {one}" for one in weights)):
        on = set(entry.weights)
        is_on_these = on <= weights or any(whole <= on for whole in wholes)
        if is_on_these and entry.run not in held:
            text = (
                f"A run on these weights was announced on {utc(time)}, and is not in the passport."
            )
            is_on_this = entry.files == sha256(canonical(case.inventory.deciding))
            yield RUN_LEFT_OUT(text, entry.run, None if is_on_this else _OF_OTHER_FILES)
