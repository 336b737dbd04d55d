"""Whether a piece of evidence is about these weights, and what shows it."""

import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from posixpath import basename
from typing import Literal, NamedTuple

from attest.core.common.codes import Code, Reason
from attest.core.common.text import shorten, some
from attest.core.decision.model_names import is_declared, names_another, readings
from attest.core.decision.runs import OF_BEHAVIOUR, objection_to, reasons_against
from attest.core.evidence.record import Evidence, Record
from attest.core.formats.run import Objection, Run
from attest.core.inventory.inventory import Inventory
from attest.core.inventory.variants import Variant, missing_components

# `declared`: only the signer says so. `unchecked`: it names digests, but no model was given.
BindingStatus = Literal["digest", "declared", "mismatch", "unchecked"]
# What a status rests on: digests in the report, an `attest run`, or the signer's word.
Witness = Literal["report", "run", "signer"]

OTHER_MODEL = Code(
    "evidence-for-other-model",
    "fail",
    "The evidence names digests that are not this model's.",
    "Produce the evidence again from these very files.",
    waivable=False,
)
MISNAMED = Code(
    "evidence-names-other-model",
    "inconclusive",
    "A report names another model than the release, and no digest ties it to these weights.",
    "Measure this model. If that is a name of these very weights, declare it with --model-name.",
)
PREDATES = Code(
    "report-predates-run",
    "warning",
    "A report's own date is earlier than the `attest run` that ties it, so it may be a copy.",
    "Look at the run's command.",
)
OTHER_VARIANT = Code(
    "evidence-for-other-variant",
    "warning",
    "The evidence is about weights of this release that the copy lacks, so it vouches for nothing.",
    "Fetch those weights, or have evidence on these ones endorsed.",
    voids=True,
)
NOT_MITIGATED = Code(
    "mitigation-not-in-model",
    "inconclusive",
    "A result from before mitigation is of the very model that is released, so what mitigates "
    "it is not among the signed files.",
    "Sign the filter or the prompt with the model, as a system. If it lies outside, "
    "as on a server, have this reason waived.",
)
_ON_THE_SYSTEM = (
    "Evaluate the whole system as it is now, once its components are signed: `attest run SYSTEM "
    "--release attest.toml --out DIR -- COMMAND`. Give DIR as evidence."
)
NOT_ON_SYSTEM = Code(
    "evidence-not-on-system",
    "inconclusive",
    "A result would meet a limit on a system, and no run ties it to the whole, with its prompts "
    "and settings.",
    _ON_THE_SYSTEM,
)


class Binding(NamedTuple):
    """Whether evidence is about the weights at hand, and what shows that."""

    status: BindingStatus
    witness: Witness
    reasons: tuple[Reason, ...] = ()

    @property
    def is_for_other_variant(self) -> bool:
        """Whether it is about weights of this release that the copy does not hold."""
        return any(reason.code == OTHER_VARIANT.name for reason in self.reasons)


def bind(evidence: Evidence, inventory: Inventory | None, names: Sequence[str] = ()) -> Binding:
    """Compare the digests in a report, and those in the run that wrote it, with a model's.

    `names` are what the signer calls the weights. A report that nothing ties must use one of them.
    A result from before mitigation may be about any weights.
    """
    binding = _bind(evidence, inventory, names)
    if not evidence.entry.is_before_mitigation:
        return binding
    reasons = tuple(reasons_against(evidence, objection_to(evidence)))
    if binding.status == "mismatch":
        return Binding("declared", "signer", reasons)
    return binding._replace(reasons=(*reasons, *[NOT_MITIGATED()] * (binding.status == "digest")))


def _bind(evidence: Evidence, inventory: Inventory | None, names: Sequence[str]) -> Binding:
    record, run = evidence.record, evidence.run
    objection = objection_to(evidence)
    tying = None if objection else evidence.tied_by
    has_digests = record.model_digest or record.file_digests or record.lists_every_file()
    whole = Binding("declared", "signer")
    if inventory is None:
        if has_digests or tying:
            whole = Binding("unchecked", "report" if has_digests else "run")
    else:
        names_weights, difference = (
            _compare_report(record, inventory) if has_digests else (False, None)
        )
        if difference:
            return Binding("mismatch", "report", (OTHER_MODEL(difference),))
        # A report can name the files of some weights, but not a system's prompts and settings.
        names_weights &= not (inventory.manifest.is_system and record.kind in OF_BEHAVIOUR)
        if names_weights or tying:
            whole = Binding("digest", "report" if names_weights else "run")
        # If the model changed under the command, the report is about neither state of it.
        if run and objection != "model-changed" and (difference := compare_run(run, inventory)):
            witness: Witness = "report" if names_weights else "run"
            remedy = _ON_THE_SYSTEM if inventory.manifest.is_system else None
            return Binding("mismatch", witness, (OTHER_MODEL(difference, remedy=remedy),))
    reasons = [*reasons_against(evidence, objection)]
    if whole.status == "declared" and _is_misnamed(evidence, objection, inventory, names):
        reasons.append(
            _misnamed(record.named_model or "", names, evidence.entry.named == "another")
        )
    # A day's grace, since some tools write local time with no zone.
    if tying and record.created and (tying.started - record.created).days > 0:
        reasons.append(PREDATES(f"It is dated {record.created:%Y-%m-%d}, before its run began."))
    whole = whole._replace(reasons=tuple(reasons))
    return _bind_to_part(record, inventory, run, whole) if inventory and inventory.absent else whole


def _is_misnamed(
    evidence: Evidence,
    objection: Objection | None,
    inventory: Inventory | None,
    names: Sequence[str],
) -> bool:
    """Whether the report names another model. What was seen on disk outweighs the name alone."""
    record, entry = evidence.record, evidence.entry
    own = [*names, *entry.aliases]
    if not readings(record) or is_declared(record, own) or entry.named == "this":
        return False
    if entry.named == "another":
        return True
    if not own:  # `check` has no release to compare it with.
        return objection == "other-model"
    return names_another(record, own, inventory.weights if inventory else ())


def _misnamed(named: str, names: Sequence[str], is_on_disk: bool) -> Reason:
    release = f", and the release is {shorten(names[0])}" if names else ""
    release = ", where other weights lay at signing" if is_on_disk else release
    remedy = (
        f"If that is these very weights, pass --model-name {shlex.quote(shorten(named, 500))} to "
        "sign, endorse or check, or add it to `aliases` in attest.toml. If not, measure this model."
    )
    return MISNAMED(f"It names the model {shorten(named, 200)}{release}.", named, remedy)


def _compare_report(record: Record, inventory: Inventory) -> tuple[bool, str | None]:
    """Whether the record names these weights, and what shows that it is about others."""
    if record.model_digest not in (None, inventory.manifest.digest):
        return False, (f"It is about the model with digest {record.model_digest}.")

    matched: set[str] = set()
    # Where the model lay when the tool ran, as told by the files that do match.
    roots: set[str] = set()
    unmatched = []
    for reported, digest in record.file_digests.items():
        path = inventory.resolve(reported)
        if inventory.is_of_component(reported, digest):
            continue
        if path is not None and inventory.files[path].sha256 == digest:
            matched.add(path)
            roots.add(reported.replace("\\", "/").removesuffix(path))
        elif path is None and digest in inventory.by_digest:  # The same bytes, since renamed.
            matched.update(inventory.by_digest[digest])
            roots.add("")
        else:
            unmatched.append(reported)
    # The tool may have seen more than was signed: a .git folder, or what the signer excluded.
    root = min(roots, key=len, default=None)
    differing = [path for path in unmatched if root is None or not inventory.leaves_out(path, root)]
    if differing:
        return False, (f"It examined other bytes for {some(sorted(differing))}.")
    if record.lists_every_file() and (unseen := sorted(inventory.files.keys() - matched)):
        return False, (f"It examined a model without {some(unseen)}.")

    bound = record.model_digest or _names_weights(record, matched, inventory)
    return bool(bound), None


def _names_weights(record: Record, matched: set[str], inventory: Inventory) -> bool:
    """Whether the matched files identify these weights.

    Models share tokenizers and configuration, so those do not, and nor does one shard of a set.
    """
    if record.per_file:  # The rule on coverage asks for the other files.
        is_whole = inventory.manifest.is_system and matched >= inventory.files.keys()
        return is_whole or not matched.isdisjoint(inventory.weights)
    return any(paths <= matched for paths in inventory.weight_sets)


def compare_run(run: Run, inventory: Inventory) -> str | None:
    """What shows that a run was on another model than this one."""
    now, then, signed = inventory.deciding, run.files, inventory.files
    if inventory.models and then.keys().isdisjoint(now):
        return "It was run on one model, and not on this system."
    if len(now) == 1 and not inventory.models and [*now.values()] == [*then.values()]:
        return None  # One file, which may have been renamed.
    changed = [path for path in then.keys() & signed.keys() if signed[path].sha256 != then[path]]
    changed += [
        name for name, digest in inventory.models.items() if then.get(name, digest) != digest
    ]
    # A whole folder that the signer left out, such as a checkpoint, is not the model that ran.
    folders = {"", *map(_top_folder, now)}
    gone = [
        path
        for path in then.keys() - signed.keys() - now.keys()
        if _top_folder(path) in folders or not inventory.exclusions.excludes(path)
    ]
    # A run that does not say how the weights were loaded also listed no prompts among documents.
    documents = inventory.with_role("document")
    new = [p for p in now.keys() - then.keys() if run.loaded or p not in documents]
    found = {"other bytes for": changed, "also": gone, "no": new}
    told = [
        f"{how} {some(sorted(p.lstrip('/') for p in paths))}"
        for how, paths in found.items()
        if paths
    ]
    return f"When it was run, the model had {'; '.join(told)}." if told else None


def _top_folder(path: str) -> str:
    return path.partition("/")[0] if "/" in path else ""


def _bind_to_part(record: Record, part: Inventory, run: Run | None, whole: Binding) -> Binding:
    """The binding for a copy that holds only some variants, given that for the whole release."""
    variants, present = part.variants, part.present
    if record.per_file or all(variant.is_in(present) for variant in variants):
        return whole
    digests = set(record.file_digests.values())
    named = [v for v in variants if any(part.files[p].sha256 in digests for p in v.weights)]
    if not named and record.figures():
        said = " ".join([record.named_model or "", *(run.command if run else ())])
        named = _mentioned(variants, said)
        if not named and whole.status == "digest":
            # The tool had every variant, and the report does not say which one it loaded.
            named = _defaults(variants)
            if not named or _hints_at_absent(said, variants, present):
                return whole._replace(status="declared")
    # The same bytes may be signed under two names.
    here = {path for variant in named for path in variant.weights if path in present}
    gone = [variant.weights[0] for variant in named if not variant.is_in(present)]
    if gone and missing_components(named if here else variants, here):
        elsewhere = OTHER_VARIANT(f"It is about {some(gone)}, which this copy lacks.")
        return Binding("mismatch", whole.witness, (*whole.reasons, elsewhere))
    return whole


def _mentioned(variants: Sequence[Variant], said: str) -> list[Variant]:
    """The variants that a text names. `onnx/model.onnx` does not also mean `model.onnx`."""
    words = set(re.split(r"[\s,=:'\"]+", said.replace("\\", "/")))
    owners = {path: variant for variant in variants for path in variant.weights}
    found = []
    for word in sorted(words):
        namesakes = [path for path in owners if _is_called(basename(path), basename(word))]
        exact = [path for path in namesakes if f"/{word}".endswith(f"/{path}")]
        found += [owners[path] for path in ([max(exact, key=len)] if exact else namesakes)]
    return found


def _is_called(name: str, word: str) -> bool:
    """Servers call a GGUF file by its name without the suffix, or by its quantisation alone."""
    stem, word = name.lower().removesuffix(".gguf"), word.lower()
    is_tag = re.fullmatch(r"i?q\d\w*|b?f(16|32)", word) is not None
    return word in (name.lower(), stem) or (is_tag and stem.endswith(word))


def _hints_at_absent(said: str, variants: Sequence[Variant], present: Collection[str]) -> bool:
    """Whether a word such as `onnx` or `fp16` fits only weights that are not here."""

    def words(texts: Iterable[str]) -> set[str]:
        return {word for text in texts for word in re.findall(r"[a-z][a-z0-9]{2,}", text.lower())}

    gone = words(variant.weights[0] for variant in variants if not variant.is_in(present))
    here = words(variant.weights[0] for variant in variants if variant.is_in(present))
    return not words([said]).isdisjoint(gone - here - {"bin", "model"})


def _defaults(variants: Sequence[Variant]) -> list[Variant]:
    """The variants that Transformers or Diffusers takes when given the folder."""
    chosen = [variant for variant in variants if variant.is_named]
    taken = [variant.component for variant in chosen]
    return chosen + [
        variant for variant in variants if _is_plain(variant) and variant.component not in taken
    ]


def _is_plain(variant: Variant) -> bool:
    name = basename(variant.weights[0])
    plain = re.fullmatch(r"(diffusion_pytorch_)?model(-\d{5}-of-\d{5})?\.safetensors", name)
    return plain is not None and not variant.is_export and not variant.is_extra
