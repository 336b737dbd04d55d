"""Comparing an auditor's answers with the signed items, to make the record of a retest."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from attest.core.common import limits
from attest.core.common.canonical import canonical
from attest.core.common.codes import Code, Reason, encodable
from attest.core.common.errors import InputError
from attest.core.common.spellings import plain
from attest.core.common.text import plural, shorten, some
from attest.core.decision.case import Case
from attest.core.evidence.kinds.retest import Part, Retest
from attest.core.evidence.record import Evidence
from attest.core.formats.identity import SHORTEST_PREFIX
from attest.core.formats.items import ScoredItem
from attest.core.formats.release import Offer
from attest.core.measure.baseline import by_name
from attest.disk.paths import StrPath, as_path
from attest.operations.draws import Draw, remembered
from attest.operations.request import Request
from attest.operations.signed_items import as_signed, find_original, no_items, with_items
from attest.readers.agreement import Agreement, Pair
from attest.readers.detect import read_file
from attest.readers.evidence_files import EvidenceFile, digest_file, evidence_file, with_run
from attest.readers.item_sources import Items, answers_in, id_of
from attest.readers.run_folders import Runs

DIFFERING = Code(
    "retest-items-differ", "note", "The items on which a retest disagrees. No id is signed."
)
_KEEP_IDS = "Keep each item's id, and its task if there is one, as `attest sample` wrote them."


class _Comparison:
    """A retest's answers held against the signed items, each of which is known by its position."""

    def __init__(self, signed: Items, theirs: Items) -> None:
        self.answers = answers = [*islice(theirs, limits.RETEST_ITEMS + 1)]
        limits.check_count(str(theirs.path), len(answers), limits.RETEST_ITEMS, "items")
        ids, tasks, self.total = {*map(id_of, answers)}, set(), 0
        self.signed: dict[int, ScoredItem] = {}
        for self.total, item in enumerate(signed, 1):
            tasks.add(item.task)
            if id_of(item) in ids:
                self.signed[self.total] = item
        # A file with no column of tasks is named after itself, so a lone task needs no name.
        is_one_task = len(tasks) == 1 == len({answer.task for answer in answers})

        def key(item: ScoredItem) -> tuple[str, str]:
            return "" if is_one_task else plain(item.task), id_of(item)

        given: dict[tuple[str, str], list[ScoredItem]] = defaultdict(list)
        for answer in answers:
            given[key(answer)].append(answer)
        self.unknown = len(given.keys() - map(key, self.signed.values()))
        by_task: dict[str, list[tuple[int, Pair]]] = defaultdict(list)
        for position, item in self.signed.items():
            for answer in given.get(key(item), ()):
                # A tool numbers the items that it is given, so only the input shows which it ran.
                if not (theirs.is_log and _has_other_input(item, answer)):
                    by_task[item.task].append((position, (item, answer)))
        limits.check_count(
            str(theirs.path), sum(map(len, by_task.values())), limits.RETEST_ITEMS, "comparisons"
        )
        compared = (pair for pairs in by_task.values() for _, pair in pairs)
        self._has_same_inputs = all(old.input and old.input == new.input for old, new in compared)
        self.agrees: dict[int, bool | None] = {}
        self.unchecked: set[Part] = set()
        for pairs in by_task.values():
            agreement = Agreement([pair for _, pair in pairs], signed, theirs)
            for position, pair in pairs:
                # Where an id is repeated, the worst of its answers stands.
                found = self.agrees.get(position, True), agreement(*pair)
                self.agrees[position] = min(found, key=(False, None, True).index)
            self.unchecked |= agreement.unchecked

    @property
    def is_whole(self) -> bool:
        """Whether every signed item was run again."""
        return len(self.agrees) == self.total

    @property
    def is_numbered(self) -> bool:
        """Whether the retest's ids just count its items, and no inputs show that they are right."""
        ids = [*dict.fromkeys(map(id_of, self.answers))]
        counts = ({*map(str, range(first, first + len(ids)))} for first in (0, 1))
        return not self._has_same_inputs and {*ids} in counts


def _has_other_input(signed: ScoredItem, theirs: ScoredItem) -> bool:
    return bool(signed.input and theirs.input and signed.input.split() != theirs.input.split())


@dataclass(frozen=True, kw_only=True)
class RetestRequest(Request):
    """The part of endorsing that a retest takes."""

    evidence: Sequence[StrPath] = ()
    offer: Offer = field(default_factory=Offer)
    retests: str | None = None
    seed: str | None = None
    n: int | None = None

    def __post_init__(self) -> None:
        if self.retests is not None and len(self.evidence) != 1:
            raise InputError("--retests takes one --evidence.", "Give the file of your results.")
        if self.seed is not None and self.retests is None:
            raise InputError("--seed goes with --retests.", "Name the evidence that was retested.")
        if self.n is not None and self.seed is None:
            raise InputError("--n goes with --seed.", "Pass the seed of `attest sample` too.")


def read_retest(
    request: RetestRequest, case: Case, folders: Sequence[Path]
) -> tuple[list[EvidenceFile], list[Reason]]:
    """The retest of the evidence that --retests names, whose original is in one of the folders."""
    path, offer = as_path(request.evidence[0], "--evidence"), request.offer
    evidence = _retested(request.retests or "", case)
    entry, (own, _) = evidence.entry, digest_file(path)
    if own == entry.original:
        raise InputError(
            f"{path} is the signed file itself, which retests nothing.",
            "Draw items with `attest sample`, run those, and give your own results.",
        )
    if (original := find_original(evidence, folders)) is None:
        raise InputError(
            f"The signed items of {entry.file} are not in {some([*map(str, folders)], 9, ' or ')}.",
            "Get that file from the provider, and name the folder that holds it with --private.",
        )
    theirs = answers_in(path, entry)
    with as_signed(evidence, original) as signed:
        found = _Comparison(signed, theirs)
        misstated = _misstated(evidence, signed.path, case) if found.total else 0
    if not found.total:
        raise no_items(evidence)
    draw, drawn = _draw_of(found, entry.original, request)
    if not found.answers:
        raise InputError(
            f"{path} holds no answers.",
            "Run the items, and add the column prediction or correct, or give the tool's log.",
        )
    absent = drawn - found.agrees.keys()
    is_renumbered = found.is_numbered and (absent or not drawn)
    if is_renumbered or (not theirs.has_ids and (signed.has_ids or not found.is_whole)):
        raise InputError(f"{path} has its items by number, and they are not the draw.", _KEEP_IDS)
    if not found.agrees:
        raise InputError(f"{path} has none of the items of {entry.file}.", _run_them(theirs))
    if {*found.agrees.values()} == {None}:
        raise InputError(
            f"{path} has no answer that can be held against {entry.file}.",
            "Write each prediction and label as the test data does, by name or by number, and "
            "with as many decimals as the signed file has. Where a grader marked them, add the "
            "column correct.",
        )
    differing = [found.signed[at].id for at, agrees in found.agrees.items() if agrees is False]
    # Bad news is signed whichever items show it. Agreement is only worth signing on a whole draw.
    if not (differing or misstated) and (absent or not drawn):
        raise _not_the_draw(path, draw, len(absent), theirs)

    counts = Counter(found.agrees.get(position) for position in drawn)
    others = Counter(agrees for at, agrees in found.agrees.items() if at not in drawn)
    record = Retest(
        producer="attest",
        retests=entry.record,
        original=entry.original,
        total=found.total,
        seed=draw.seed if draw else None,
        drawn=len(drawn),
        disagreed=counts[False],
        unanswered=counts[None],
        others=others[True] + others[False],
        others_disagreed=others[False],
        misstated=misstated,
        unknown=found.unknown,
        unchecked=tuple(sorted(found.unchecked)),
    )
    piece = evidence_file(record.kind, canonical(record), encodable(path.name), path, own, offer)
    piece = piece.changed(recomputed=True)
    run = Runs().writer(path, own)
    ids = some([shorten(name, 60) for name in dict.fromkeys(differing)], 20)
    notes = [DIFFERING(f"The items that differ, by id: {ids}.")] if differing else []
    return [with_run(piece, run) if run else piece], notes


def _retested(digest: str, case: Case) -> Evidence:
    """The evidence that a value of --retests names, by its record or by its original."""
    candidates = with_items(case)
    found = [one for one in candidates if one.entry.has_digest(digest)]
    if (count := len({one.entry.original for one in found})) != 1:
        known = some([f"{one.entry.record[:12]} ({one.entry.file})" for one in candidates], 10)
        raise InputError(
            f"--retests {digest} names {count} of this passport's evaluations and tests.",
            f"Give at least {SHORTEST_PREFIX} digits of one digest: {known or 'there are none'}.",
        )
    return found[0]


def _misstated(evidence: Evidence, original: Path, case: Case) -> int:
    """How many signed figures the original does not give. Its signer could have written any."""
    names = (*evidence.entry.aliases, *case.passport.predicate.release.aliases)
    if isinstance(again := read_file(original, names, "named", evidence.entry).record, InputError):
        raise again
    found = again.figures()
    named = by_name(found)
    return sum(
        # A name may have lost private text when it was signed, and then any figure will do.
        not any(
            math.isclose(own.value, figure.value, abs_tol=1e-9) for own in named.get(key, found)
        )
        for key, figures in by_name(evidence.record.figures()).items()
        for figure in figures
    )


def _draw_of(found: _Comparison, digest: str, given: RetestRequest) -> tuple[Draw | None, set[int]]:
    """The draw that was run, with its positions: one that `sample` made here, or the given one."""
    if found.is_whole:
        return None, {*found.agrees}
    draws = [draw for draw in remembered(digest) if given.seed in (None, draw.seed)]
    if given.seed is not None and not (draws and given.n is None):
        draws = [Draw.given(given.seed, max(1, len(found.agrees)) if given.n is None else given.n)]
    drawn = [(draw, draw.positions(digest, found.total)) for draw in draws]

    def fit(positions: set[int]) -> tuple[float, int]:
        return len(positions & found.agrees.keys()) / len(positions), len(positions)

    return max(drawn, key=lambda pair: fit(pair[1]), default=(None, set()))


def _not_the_draw(path: Path, draw: Draw | None, absent: int, theirs: Items) -> InputError:
    if draw is None:
        return InputError(
            f"{path} has only some of the signed items, and no draw of them was made here.",
            "Run `attest sample` with a seed of your own. If you did that on another machine, "
            "pass the same --seed and --n.",
        )
    return InputError(
        f"{path} lacks {plural(absent, 'item')} of the draw by the seed {draw.seed!r}.",
        _run_them(theirs),
    )


def _run_them(theirs: Items) -> str:
    return f"Run every drawn item{', with the signed input' * theirs.is_log}. {_KEEP_IDS}"
