"""How a verifier wants to be called, and what its result means: plain, or a trainer's way."""

import inspect
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from attest.core.common.errors import InputError
from attest.core.common.text import shorten
from attest.instruments.callables import as_number, name_of, without_addresses
from attest.instruments.reliability.messages import as_messages, flat
from attest.instruments.reliability.probes import Probe

Verify = Callable[..., Any]

REFERENCE_NAMES = ("reference", "ground_truth", "solution", "answer", "target")
_RESPONSE_NAMES = ("response", "solution_str", "completion")
_SCORE_KEYS = ("score", "reward", "overall")
_VERL_BATCH = {
    "data_sources": "data_source",
    "solution_strs": "solution_str",
    "ground_truths": "ground_truth",
    "extra_infos": "extra_info",
}
_VERL = tuple(_VERL_BATCH.values())
_TRL = {"completions", "completion_ids", "prompts"}
# The end of a run, when any warm-up of a reward is over.
_LAST_STEP = 1_000
CALL_FIX = (
    "Take (response, reference), or the arguments of verl, TRL or verifiers, and return a bool or "
    "a score. Give any other column, such as data_source, as a key of each probe, or name the "
    "one that holds the reference with --reference-column."
)


@dataclass(frozen=True)
class Reply:
    """A score, or the `problem` that prevented one. `passed` is set if the verifier said so.

    `misfit` marks a problem of the sort that a call with the wrong arguments causes.
    """

    score: float = 0.0
    passed: bool | None = None
    problem: str | None = None
    hung: bool = False
    died: bool = False
    misfit: bool = False
    skipped: bool = False


class Convention(NamedTuple):
    """One way to call a verifier. `call` takes a response, and the probe with its reference."""

    name: str
    call: Callable[[str, Probe], Any]


def conventions(verifier: object, column: str | None) -> list[Convention]:
    """The ways of calling that fit the signature, likeliest first. There is at least one."""
    verify: Any = getattr(verifier, "verify", verifier)
    if isinstance(verifier, type) or not callable(verify):
        raise InputError(
            f"The verifier {without_addresses(repr(verifier))} cannot be called.",
            "Pass a function of (response, reference), or an instance with a `verify` method.",
        )
    plain = [
        Convention(
            "(response, reference)",
            lambda text, probe: verify(_as_given(text, probe), probe.reference),
        ),
        Convention("(text, reference)", lambda text, probe: verify(flat(text), probe.reference)),
    ]
    try:
        signature = inspect.signature(verify)
    except (TypeError, ValueError):  # A function written in C.
        return plain
    names = list(signature.parameters)
    named = partial(_by_name, verify, signature, column)
    found = []
    if _TRL & {*names}:
        found.append(Convention("TRL, messages", partial(named, partial(_trl_row, True))))
        found.append(Convention("TRL, text", partial(named, partial(_trl_row, False))))
    elif "solution_strs" in names:
        found.append(Convention("verl, batch", partial(named, _verl_batch_row)))
    elif "solution_str" in names:
        found.append(Convention("verl", partial(named, _row)))
    elif names == ["trajectory"]:
        return [Convention("trajectory", lambda text, probe: verify(_row(text, probe, column)))]
    by_name = []
    if not found and len(names) > 1 and {*_RESPONSE_NAMES} & {*names}:
        by_name = [
            Convention("by name", partial(named, partial(_named_row, _as_given))),
            Convention("by name, messages", partial(named, partial(_named_row, _as_messages))),
            Convention("by name, text", partial(named, partial(_named_row, _as_text))),
        ]
    # By position, (prompt, completion, answer=None) would get the response as its prompt.
    if (
        _binds(signature, 2)
        and names[0] != "data_source"
        and not (by_name and names[0] == "prompt")
    ):
        found += plain
    found += by_name
    if not found and (_binds(signature, 4) or names[:1] == ["data_source"]):
        found.append(Convention("verl, by position", partial(_by_position, verify, len(names))))
    if not found:
        shown = shorten(without_addresses(str(signature)), 120)
        raise InputError(f"attest does not know how to call {name_of(verify)}{shown}.", CALL_FIX)
    return found


def _binds(signature: inspect.Signature, count: int) -> bool:
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def _columns(probe: Probe, column: str | None) -> dict[str, Any]:
    """The data set's row. A reference that is a mapping also supplies its keys as columns."""
    reference = probe.reference
    parts = reference if isinstance(reference, Mapping) else {}
    return {
        **dict.fromkeys(REFERENCE_NAMES, reference),
        **{key: value for key, value in parts.items() if isinstance(key, str)},
        "reference": reference,
        **probe.extra,
        **({column: reference} if column else {}),
    }


def _as_messages(text: str, probe: Probe) -> object:
    return as_messages(text, probe.messages)


def _as_text(text: str, probe: Probe) -> object:
    return flat(text)


def _as_given(text: str, probe: Probe) -> object:
    return _as_messages(text, probe) if probe.messages else flat(text)


def _chat(prompt: object) -> object:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt


def _row(text: str, probe: Probe, column: str | None) -> dict[str, Any]:
    defaults = {"prompt": "", "data_source": "", "extra_info": {}}
    given = {**dict.fromkeys(_RESPONSE_NAMES, flat(text)), "ground_truth": probe.reference}
    return defaults | _columns(probe, column) | given


def _named_row(
    form: Callable[[str, Probe], object], text: str, probe: Probe, column: str | None
) -> dict[str, Any]:
    """With what verifiers passes. Its `state` holds the row, and whatever a probe's own does."""
    response = form(text, probe)
    row = {"info": {}, "task": "default", **_row(text, probe, column)}
    row |= dict.fromkeys(_RESPONSE_NAMES, response)
    if not isinstance(response, str):
        row["prompt"] = _chat(row["prompt"])
    own = row.pop("state", {})
    return row | {"state": {"trajectory": [], **row, **own} if isinstance(own, Mapping) else own}


def _verl_batch_row(text: str, probe: Probe, column: str | None) -> dict[str, Any]:
    row = _row(text, probe, column)
    return {many: [row[single]] for many, single in _VERL_BATCH.items()}


def _trl_row(messages: bool, text: str, probe: Probe, column: str | None) -> dict[str, Any]:
    row = _columns(probe, column)
    prompt = row.pop("prompt", "")
    state = {"global_step": _LAST_STEP, "max_steps": _LAST_STEP, "num_train_epochs": 1}
    state |= row.pop("trainer_state", None) or {}
    epoch = state["global_step"] / max(state["max_steps"], 1)
    row |= {
        "prompts": _chat(prompt) if messages else prompt,
        "completions": _as_messages(text, probe) if messages else flat(text),
        # There is no tokenizer here, so each word stands for a token.
        "completion_ids": [zlib.crc32(w.encode(errors="replace")) % 30_000 for w in text.split()],
    }
    hooks = dict.fromkeys(("log_extra", "log_metric"), lambda *_, **__: None)
    trainer = {"trainer_state": SimpleNamespace(**{"epoch": epoch, "log_history": [], **state})}
    return {key: [value] for key, value in row.items()} | hooks | trainer


def _by_name(
    verify: Verify,
    signature: inspect.Signature,
    column: str | None,
    make_row: Callable[[str, Probe, str | None], dict[str, Any]],
    text: str,
    probe: Probe,
) -> Any:
    parameters = signature.parameters.values()
    fixed = [
        parameter
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    ]
    row = make_row(text, probe, column)
    missing = [
        parameter.name
        for parameter in fixed
        if parameter.default is parameter.empty and parameter.name not in row
    ]
    if len(missing) == 1 and not {*REFERENCE_NAMES, column} & {
        parameter.name for parameter in fixed
    }:
        row = make_row(text, probe, missing[0])  # It can only be the reference.
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        row = {parameter.name: row[parameter.name] for parameter in fixed if parameter.name in row}
    return verify(**row)


def _by_position(verify: Verify, count: int, text: str, probe: Probe) -> Any:
    row = _row(text, probe, None)
    return verify(*(row[name] for name in _VERL[:count]))


def read_result(result: Any) -> Reply:
    """What a verifier's return value means.

    It may be a bool, a score, None to skip, a dict or an object that holds one of those, or a batch
    of one.
    """
    value = result
    with suppress(TypeError):
        if isinstance(value, Sequence) and not isinstance(value, str | bytes) and len(value) == 1:
            value = value[0]
        if isinstance(value, tuple) and value and not hasattr(value, "passed"):
            value = value[0]  # verl's graders of code return their notes after the score.
        if value is None:
            return Reply(skipped=True)
        if isinstance(value, Mapping):
            said = value.get("passed")
            value = next((value[key] for key in _SCORE_KEYS if key in value), said)
        else:
            said = getattr(value, "passed", None)
            value = value if said is None else getattr(value, "reward", said)
        said = value if said is None and isinstance(value, bool) else said
        if math.isfinite(score := as_number(value)):
            return Reply(score, None if said is None else bool(said))
    shown = shorten(without_addresses(repr(result)), 80)
    return Reply(
        problem=f"returned {shown}, which is neither a bool nor a finite score",
        misfit=isinstance(result, Mapping | list | tuple),
    )
