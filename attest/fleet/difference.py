"""What changed between two passports: files, declarations, metrics and verdicts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal

from pydantic import JsonValue

from attest.core.common.base import Frozen, added
from attest.core.common.text import release_title
from attest.core.decision.assessing import Assessment
from attest.core.decision.case import Case
from attest.core.decision.judging import Judged
from attest.core.decision.results import Item
from attest.core.evidence.record import Basis, Verdict
from attest.core.formats.passport import Passport
from attest.core.measure.baseline import Figure, by_name, direction_of
from attest.core.measure.paired import PairedChange

# The fields by which a row of results is recognised from one release to the next.
_ROW_NAMES = (
    *("task", "metric", "variant", "group"),
    *("probe", "detector", "checkpoint", "feature", "name"),
)
_BEST_FIRST: tuple[Verdict | None, ...] = ("pass", "recorded", None, "inconclusive", "fail")


class Side(Frozen):
    """Which release one of the two passports is for."""

    name: str | None
    version: str | None
    model_digest: str
    passport_digest: str


class FileChanges(Frozen):
    """The paths that differ between the two models, and how many do not."""

    added: tuple[str, ...]
    removed: tuple[str, ...]
    changed: tuple[str, ...]
    unchanged: int


class Change(Frozen):
    """A declaration or a fact that differs. None is on the side that lacks it."""

    name: str
    before: JsonValue
    after: JsonValue


class EvidenceChange(Frozen):
    """A piece of evidence that differs. A verdict is None on the side that lacks it."""

    kind: str
    file: str
    before: Verdict | None
    after: Verdict | None
    metrics: tuple[Change, ...]
    basis_before: Basis | None = None
    basis_after: Basis | None = None


class Setback(Frozen):
    """A verdict or a figure that got worse. None is on the side that lacks it."""

    kind: str
    # The figure, or for a verdict the report's file.
    name: str
    before: Verdict | float | None
    after: Verdict | float | None
    # Why the two figures may not be comparable.
    unlike: tuple[str, ...] = ()


class Difference(Frozen):
    """The result of `diff`. Neither passport's signature was checked."""

    verified: Literal[False] = False
    a: Side
    b: Side
    b_descends_from_a: bool
    files: FileChanges
    release: tuple[Change, ...]
    evidence: tuple[EvidenceChange, ...]
    # Worst first: verdicts, then figures by their relative loss, then figures that are gone.
    worse: tuple[Setback, ...] = ()
    # For each task that has the same items in both.
    paired: tuple[PairedChange, ...] = added(())
    components: "tuple[ComponentChange, ...]" = added(())


class ComponentChange(Frozen):
    """A component that either of two systems has. A side is None where it is absent."""

    name: str
    role: str
    a: Side | None
    b: Side | None
    # Set if both have it, under different passports.
    difference: Difference | None = None

    @property
    def summary(self) -> str:
        """What became of it, for people."""
        titles = [release_title(one.name, one.version) for one in (self.a, self.b) if one]
        if not (self.a and self.b):
            return f"{'added' if self.b else 'removed'}: {titles[0]}"
        if self.a.model_digest != self.b.model_digest:
            return f"replaced: {titles[0]} -> {titles[1]}"
        return f"{'signed again' if self.difference else 'unchanged'}: {titles[1]}"


def compare(a: Case, a_assessed: Assessment, b: Case, b_assessed: Assessment) -> Difference:
    """As `difference`, with what became of each component."""
    old, new = (
        {
            entry.name: (entry, part, own)
            for (entry, part), own in zip(case.parts, assessed.components, strict=True)
        }
        for case, assessed in ((a, a_assessed), (b, b_assessed))
    )
    components = []
    for name, (entry, _, _) in (old | new).items():
        before, after = old.get(name), new.get(name)
        is_other = before and after and before[0].passport != after[0].passport
        inner = compare(*before[1:], *after[1:]) if before and after and is_other else None
        sides = [side and _side(side[1].passport) for side in (before, after)]
        components.append(
            ComponentChange(name=name, role=entry.role, a=sides[0], b=sides[1], difference=inner)
        )
    own = difference(a.passport, a_assessed.judged, b.passport, b_assessed.judged)
    return own.model_copy(update={"components": tuple(components)})


def difference(
    a: Passport, a_judged: Sequence[Judged], b: Passport, b_judged: Sequence[Judged]
) -> Difference:
    """What changed from release A to release B, each with its judged evidence."""
    # A result from before mitigation says nothing of either release.
    a_judged, b_judged = (
        [p for p in judged if not p.item.phase] for judged in (a_judged, b_judged)
    )
    a_items, b_items = ([piece.item for piece in judged] for judged in (a_judged, b_judged))
    old, new = a.manifest.listed, b.manifest.listed
    changed = tuple(name for name in new if name in old and old[name].sha256 != new[name].sha256)
    evidence = tuple(_evidence_changes(a_items, b_items))
    return Difference(
        a=_side(a),
        b=_side(b),
        b_descends_from_a=a.digest in b.predicate.parents,
        files=FileChanges(
            added=tuple(name for name in new if name not in old),
            removed=tuple(name for name in old if name not in new),
            changed=changed,
            unchanged=len(old.keys() & new.keys()) - len(changed),
        ),
        release=_changes(_declared(a), _declared(b)),
        evidence=evidence,
        worse=(*_worse_verdicts(evidence), *_worse_figures(a_judged, b_judged)),
    )


def _worse_verdicts(changes: Sequence[EvidenceChange]) -> Iterator[Setback]:
    place = _BEST_FIRST.index
    for change in sorted(changes, key=lambda change: -place(change.after)):
        if place(change.after) > place(change.before):
            yield Setback(
                kind=change.kind, name=change.file, before=change.before, after=change.after
            )


def _figures(judged: Sequence[Judged], kind: str) -> dict[str, list[Figure]]:
    return by_name(
        figure
        for piece in judged
        if piece.item.kind == kind and piece.item.standing != "superseded"
        for figure in piece.record.figures()
    )


def _worse_figures(a: Sequence[Judged], b: Sequence[Judged]) -> list[Setback]:
    found: list[tuple[float, Setback]] = []
    for kind in sorted({piece.item.kind for piece in a} & {piece.item.kind for piece in b}):
        now = _figures(b, kind)
        for key, olds in _figures(a, kind).items():
            name = olds[0].name
            if key not in now:
                found.append((0, Setback(kind=kind, name=name, before=olds[0].value, after=None)))
            elif olds != now[key]:
                pairs = [(old, new) for old in olds for new in now[key]]
                alike = [(old, new) for old, new in pairs if not new.unlike(old)]
                old, new = max(alike or pairs, key=lambda pair: _loss(*pair))
                if (loss := _loss(old, new)) > 0:
                    how = tuple(new.unlike(old))
                    setback = Setback(
                        kind=kind, name=name, before=old.value, after=new.value, unlike=how
                    )
                    found.append((loss, setback))
    return [setback for _, setback in sorted(found, key=lambda pair: -pair[0])]


def _loss(old: Figure, new: Figure) -> float:
    """The loss as a share of the larger figure, or 0 if nothing says which way is better."""
    higher = direction_of(old, new)
    if higher is None and not new.is_of_risk:
        higher = old.higher_is_better
    if higher is None or old.value == new.value:
        return 0
    return (old.value - new.value) * (1 if higher else -1) / max(abs(old.value), abs(new.value))


def _side(passport: Passport) -> Side:
    release = passport.predicate.release
    return Side(
        name=release.name,
        version=release.version,
        model_digest=passport.model_digest,
        passport_digest=passport.digest,
    )


def _declared(passport: Passport) -> dict[str, JsonValue]:
    predicate = passport.predicate
    release = predicate.release.model_dump(mode="json")
    return release | {"exclusions": list(predicate.exclusions), "signer": passport.signer.label}


def _flatten(name: str, value: JsonValue) -> Iterator[tuple[str, JsonValue]]:
    """Each leaf of a JSON value, under a path that names rows by their fields where it can."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(f"{name}.{key}" if name else key, inner)
    elif isinstance(value, list) and any(isinstance(row, dict) for row in value):
        seen = set()
        for position, row in enumerate(value):
            fields = row if isinstance(row, dict) else {"value": row}
            label = " ".join(str(fields[key]) for key in _ROW_NAMES if fields.get(key))
            if not label or label in seen:
                label = f"{label} {position}".strip()
            seen.add(label)
            rest = {key: inner for key, inner in fields.items() if key not in _ROW_NAMES}
            yield from _flatten(f"{name}[{label}]", rest)
    elif value != []:
        yield name, value


def _changes(a: Mapping[str, JsonValue], b: Mapping[str, JsonValue]) -> tuple[Change, ...]:
    old, new = dict(_flatten("", dict(a))), dict(_flatten("", dict(b)))
    return tuple(
        Change(name=name, before=old.get(name), after=new.get(name))
        for name in old | new
        if old.get(name) != new.get(name)
    )


def _evidence_changes(a: Sequence[Item], b: Sequence[Item]) -> Iterator[EvidenceChange]:
    """Pair evidence by the closest likeness first, and report the pairs that differ."""
    old, new = list(a), list(b)
    likenesses: tuple[Callable[[Item], object], ...] = (
        lambda item: item.canonical_sha256,
        lambda item: (item.kind, item.file),
        lambda item: (item.kind, item.producer),
        lambda item: item.kind,
    )
    for likeness in likenesses:
        for after in list(new):
            before = next((item for item in old if likeness(item) == likeness(after)), None)
            if before is None:
                continue
            old.remove(before)
            new.remove(after)
            if len({(one.canonical_sha256, one.verdict, one.basis) for one in (before, after)}) > 1:
                yield _change(after, before, after)
    yield from (_change(item, item, None) for item in old)
    yield from (_change(item, None, item) for item in new)


def _change(of: Item, before: Item | None, after: Item | None) -> EvidenceChange:
    return EvidenceChange(
        kind=of.kind,
        file=of.file,
        before=before.verdict if before else None,
        after=after.verdict if after else None,
        metrics=_changes(before.facts, after.facts) if before and after else (),
        basis_before=before.basis if before else None,
        basis_after=after.basis if after else None,
    )
