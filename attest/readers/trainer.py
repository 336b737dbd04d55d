"""What Transformers' Trainer saves: *_results.json and trainer_state.json."""

import re
from collections.abc import Iterator, Mapping

from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.readers.credentials import as_settings
from attest.readers.logged_names import is_bookkeeping
from attest.readers.plain.names import is_metric
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Shape, Whole, parse_shape

_SPEED = "_samples_per_second"
_NAMES = re.compile(r"(?:all|eval|test|predict)_results\.json")
_TRACKED = re.compile(r"(?:train|eval|test)(?:/|$)|_wandb$")
_SAVE = 'Pass the eval_results.json of `trainer.save_metrics("eval", trainer.evaluate())`.'


class _State(Shape):
    global_step: Whole
    log_history: list[dict[str, object]]
    best_model_checkpoint: str | None = None


def _timed(metrics: Mapping[str, object]) -> set[str]:
    """The prefixes of the loops that ran: Trainer times each one."""
    found = {key.removesuffix(_SPEED) for key in metrics if key.endswith(_SPEED)}
    return {prefix for prefix in found if f"{prefix}_runtime" in metrics}


def _is_state(source: ReportFile) -> bool:
    return source.has_keys("log_history", "global_step", "is_world_process_zero")


def claims(source: ReportFile) -> bool:
    """Whether it is a Trainer's state, or metrics that a Trainer timed or saved by name."""
    if not source.has_keys():
        return False
    if _is_state(source):
        return True
    # Some of Transformers' own scripts save no timings.
    untimed = any(source.has_keys("epoch", key) for key in ("eval_loss", "eval_samples"))
    named = _NAMES.fullmatch(source.path.name) is not None
    metrics = source.documents[0]
    return (bool(_timed(metrics)) or (untimed and named)) and not _is_rewritten(metrics)


def _is_rewritten(metrics: Mapping[str, object]) -> bool:
    """Whether a tracker or a script keeps scores beside Trainer's timings, under other names."""
    if any(_TRACKED.match(key) for key in metrics):
        return True
    others = (key for key in metrics if not key.startswith(("train_", "eval_")))
    return not any(_scores(metrics)) and any(map(is_metric, others))


def read(source: ReportFile) -> Evaluation:
    """The evaluation's scores. From a state, they are those of the weights saved with it."""
    if _is_state(source):
        state = parse_shape(_State, source.json, source.name, "Transformers")
        metrics, problem = _of_saved_weights(state)
    else:
        metrics, problem = source.json, None
    scores = tuple(_scores(metrics))
    if not scores:
        problem = f"It holds only training's own numbers, and no evaluation. {_SAVE}"
    return Evaluation(
        producer="transformers-trainer",
        scores=scores,
        problems=(problem,) if problem else (),
        settings=as_settings(
            **{f"checkpoint {key}": _number(metrics.get(key)) for key in ("epoch", "step")}
        ),
    )


def _of_saved_weights(state: _State) -> tuple[dict[str, object], str | None]:
    """The evaluation of the weights saved with this state, and why it may be of others."""
    history = state.log_history
    ends = [n for n, entry in enumerate(history) if "train_runtime" in entry]
    # A resumed run has the end of an earlier one in its history.
    ended = bool(ends) and history[ends[-1]].get("step") == state.global_step
    evaluations = [(n, entry) for n, entry in enumerate(history) if any(_scores(entry))]
    afterwards = [entry for n, entry in evaluations if ended and n > ends[-1]]
    step = evaluations[-1][1].get("step") if evaluations else None
    entries = afterwards or [entry for _, entry in evaluations if entry.get("step") == step]
    metrics = {key: value for entry in entries for key, value in entry.items()}
    best = re.search(r"checkpoint-(\d{1,18})\W*$", state.best_model_checkpoint or "")
    if ended and not afterwards and best and int(best[1]) != state.global_step:
        return metrics, (
            f"It does not say whether the best weights (step {best[1]}) or the last (step "
            f"{state.global_step}) were saved. {_SAVE}"
        )
    if step != state.global_step:
        return metrics, (
            f"Its last evaluation was at step {step}, and training went on to step "
            f"{state.global_step}. {_SAVE}"
        )
    return metrics, None


def _number(value: object) -> float | None:
    """`compute_metrics` may format its numbers, and Trainer saves them as they come."""
    if isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", value):
        return float(value)
    return value if isinstance(value, int | float) else None


def _scores(metrics: Mapping[str, object]) -> Iterator[Score]:
    # Longest first, since a named data set's prefix is `eval_NAME`.
    prefixes = sorted({*_timed(metrics), "train", "eval", "test", "predict"}, key=len, reverse=True)
    for key, value in sorted(metrics.items()):
        task = next((prefix for prefix in prefixes if key.startswith(f"{prefix}_")), None)
        if key == "perplexity":  # The language-modelling scripts add it to their evaluation.
            task = "eval"
        metric = key.removeprefix(f"{task}_")
        if task is None or "train" in task.split("_") or is_bookkeeping(key):
            continue
        if re.fullmatch("samples(_mm)?", metric) or isinstance(value, bool | dict | list):
            continue
        samples = _number(metrics.get(f"{task}_samples"))
        count = int(samples) if samples is not None and samples % 1 == 0 else None
        yield Score(
            task=task,
            metric=metric,
            value=_number(value),
            higher_is_better=False if metric in ("loss", "perplexity") else None,
            completed=count,
            total=count,
        )
