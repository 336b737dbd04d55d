"""HELM's stats.json. The run_spec.json beside it names the scenario and the model."""

import re
from collections.abc import Collection
from pathlib import Path

from attest.core.common.base import Measured
from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.readers.credentials import as_settings, hide
from attest.readers.logged_names import TRAINING_DATA, is_training_split
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Shape, Whole, parse_shape

_SPEC = "run_spec.json"
_COMPANIONS = (
    *(_SPEC, "scenario.json", "scenario_state.json", "per_instance_stats.json"),
    *("instances.json", "display_predictions.json", "display_requests.json"),
)
_BOOKKEEPING = re.compile(
    r"num_|finish_reason_|training_|inference_|(?:batch_size|prompt_truncated|max_prob)$"
)
# HELM computes these from log-probabilities of 0 when the model gave none.
_OF_LOGPROBS = ("logprob", "perplexity", "bits_per_byte", "logprob_per_byte")
# Keys of a perturbation that follow from its name.
_IMPLIED = ("robustness", "fairness")
_MODEL_ARGUMENT = re.compile(r"(?<=[:,])model(?:_deployment)?=[^,]*,?")


class _Name(Shape):
    name: str
    split: str | None = None
    sub_split: str | None = None
    perturbation: dict[str, object] | None = None

    @property
    def variant(self) -> str:
        changes = dict(self.perturbation or {})
        words = [self.split, self.sub_split, changes.pop("name", None)]
        words += [f"{key}={how}" for key, how in sorted(changes.items()) if key not in _IMPLIED]
        return " ".join(str(word) for word in words if word)


class _Stat(Shape):
    name: _Name
    count: Whole
    mean: Measured = None


class _Stats(Shape):
    stats: list[_Stat]


class _Adapter(Shape):
    model: str | None = None
    method: str | None = None
    max_train_instances: Whole | None = None
    max_eval_instances: Whole | None = None


class _Spec(Shape):
    name: str = "helm"
    adapter_spec: _Adapter = _Adapter()


def claims(source: ReportFile) -> bool:
    """Whether it is a list of HELM's statistics."""
    return source.lists_objects_with("name", "count", "sum", "sum_squared")


def companions(paths: Collection[Path]) -> set[Path]:
    """The other files of each run whose stats.json and run_spec.json are among `paths`."""
    given = set(paths)
    runs = {path.parent for path in given if path.name == _SPEC}
    runs = {run for run in runs if run / "stats.json" in given}
    return {path for path in given if path.parent in runs and path.name in _COMPANIONS}


def read(source: ReportFile) -> Evaluation:
    """The mean of each metric, for each split and perturbation."""
    stats = parse_shape(_Stats, {"stats": source.json}, source.name, "HELM").stats
    spec, beside = _Spec(), source.path.with_name(_SPEC)
    if beside.is_file():
        spec = parse_shape(_Spec, ReportFile(beside).json, str(beside), "HELM")
    adapter, task = spec.adapter_spec, _MODEL_ARGUMENT.sub("", spec.name).rstrip(":,")
    means = {(stat.name.name, stat.name.variant): stat.mean for stat in stats}
    scores, tally = [], source.tally
    for stat in stats:
        name, variant = stat.name.name, stat.name.variant
        if is_training_split(stat.name.split or ""):
            tally.skip(TRAINING_DATA)
        elif _BOOKKEEPING.match(name) or (
            name in _OF_LOGPROBS and means.get(("logprob", variant)) == 0
        ):
            tally.skip("counts, costs and placeholders")
        else:
            # A worst case over perturbations has no count of its own: it is that of its split.
            whole = " ".join(filter(None, (stat.name.split, stat.name.sub_split)))
            size = means.get(("num_instances", variant), means.get(("num_instances", whole)))
            count = None if size is None else int(size)
            tally.rows += 1
            scores.append(
                Score(
                    task=task,
                    metric=name,
                    variant=variant or None,
                    value=stat.mean if stat.count else None,
                    completed=count,
                    total=count,
                )
            )
    model = adapter.model and hide(adapter.model)
    return Evaluation(
        producer="helm",
        model=model,
        stand_in=model if model and model.startswith("simple/") else None,
        scores=tuple(sorted(scores, key=lambda score: (score.metric, score.variant or ""))),
        settings=as_settings(
            method=adapter.method,
            shots=adapter.max_train_instances,
            limit=adapter.max_eval_instances,
        ),
    )
