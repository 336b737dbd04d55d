"""lighteval's results. A task's key is `task|shots`, and was once `suite|task|shots`."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AliasChoices, BeforeValidator, Field

from attest.core.evidence.kinds.evaluation import Evaluation, Score
from attest.readers.credentials import as_settings, hide
from attest.readers.report_file import ReportFile
from attest.readers.shapes import Many, Shape, Whole, number, parse_shape

# The only settings that the dummy model takes. It may have any name, so it is known by these.
_DUMMY_KEYS = {"model_name", "generation_parameters", "system_prompt", "cache_dir", "seed"}
# Recent releases leave their counts at -1.
_Docs = Annotated[Whole | None, BeforeValidator(lambda count: None if count == -1 else count)]


class _Metric(Shape):
    metric_name: str | list[str] = ""
    higher_is_better: object = None


class _Task(Shape):
    hf_repo: str | None = None
    hf_subset: str | None = None
    hf_revision: str | None = None
    evaluation_splits: Many[str] = []
    metrics: Many[_Metric | str] = Field([], validation_alias=AliasChoices("metrics", "metric"))
    original_num_docs: _Docs = None
    effective_num_docs: _Docs = None

    @property
    def dataset(self) -> str | None:
        revision = self.hf_revision and f"@{self.hf_revision}"
        parts = (self.hf_repo, self.hf_subset, "+".join(self.evaluation_splits), revision)
        return hide(" ".join(filter(None, parts))).strip() or None

    def direction(self, name: str) -> bool | None:
        for metric in self.metrics:
            if isinstance(metric, _Metric):
                said = metric.higher_is_better
                if isinstance(said, dict) and isinstance(said.get(name), bool):
                    return bool(said[name])
                if isinstance(said, bool) and metric.metric_name == name:
                    return said
        return None


class _General(Shape):
    lighteval_sha: str | None = None
    max_samples: Whole | None = None
    num_fewshot_seeds: object = None
    model_name: str | None = None
    model_sha: object = None
    model: dict[str, object] | None = Field(None, alias="model_config")
    generation_parameters: dict[str, object] | None = None


class _Report(Shape):
    general: _General = Field(validation_alias=AliasChoices("config_general", "config"))
    results: dict[str, dict[str, object]]
    # The first releases wrote a label in place of a task's settings.
    config_tasks: dict[str, Annotated[_Task, BeforeValidator(lambda t: _or_empty(t))]] = {}

    def task(self, key: str) -> _Task:
        return self.config_tasks.get(key) or self.config_tasks.get(_split(key)[0]) or _Task()


def claims(source: ReportFile) -> bool:
    """Whether it has `results` beside `config_general`, or beside an early release's `config`."""
    if source.has_keys("results", "config_general"):
        return True
    config = source.documents[0]["config"] if source.has_keys("results", "config") else None
    return "lighteval_sha" in _or_empty(config)


def read(source: ReportFile) -> Evaluation:
    """A score for each task and metric, followed by lighteval's own averages."""
    report = parse_shape(_Report, source.json, source.name, "lighteval")
    general, model = report.general, report.general.model or {}
    generation = _or_empty(model.get("generation_parameters") or general.generation_parameters)
    is_dummy = general.model_name == "dummy" or ("seed" in model and model.keys() <= _DUMMY_KEYS)
    return Evaluation(
        producer="lighteval",
        producer_version=None if general.lighteval_sha == "?" else general.lighteval_sha or None,
        # Its start_time is a stopwatch's reading, so the report has no date.
        model=hide(general.model_name or "") or None,
        stand_in="dummy" if is_dummy else None,
        scores=tuple(_scores(report)),
        problems=tuple(_problems(report)),
        seeds=as_settings(model=model.get("seed"), generation=generation.get("seed")),
        settings=as_settings(
            revision=model.get("revision"),
            model_sha=general.model_sha,
            limit=general.max_samples,
            fewshot_seeds=general.num_fewshot_seeds,
            temperature=generation.get("temperature"),
            max_new_tokens=generation.get("max_new_tokens"),
        ),
    )


def _or_empty(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _split(key: str) -> tuple[str, str | None]:
    task, _, shots = key.rpartition("|")
    return (task, f"{shots}-shot") if task and shots.isdigit() else (key, None)


def _is_mean(key: str) -> bool:
    return key == "all" or _split(key)[0].endswith(":_average")


def _members(report: _Report, key: str, metric: str) -> list[_Task]:
    """The task itself, or those that lighteval averaged under this key."""
    if not _is_mean(key):
        return [report.task(key)]
    prefix, _, suffix = key.partition(":_average") if key != "all" else ("", "", "")
    return [
        report.task(other)
        for other, row in report.results.items()
        if metric in row and not _is_mean(other) and other.endswith(suffix)
        if not prefix or _split(other)[0].partition(":")[0] == prefix
    ]


def _counts(tasks: list[_Task], limit: int | None) -> tuple[int | None, int | None]:
    completed = total = 0
    for task in tasks:
        whole, used = task.original_num_docs, task.effective_num_docs
        if whole is None or used is None:
            return None, None
        completed, total = completed + min(used, whole, limit or whole), total + whole
    return (completed, total) if tasks else (None, None)


def _scores(report: _Report) -> Iterator[Score]:
    for key in sorted(report.results, key=lambda key: (_is_mean(key), key)):
        row, (name, shots) = report.results[key], _split(key)
        for metric in sorted(row):
            if metric.endswith("_stderr") or isinstance(row[metric], list | dict):
                continue
            tasks = _members(report, key, metric)
            completed, total = _counts(tasks, report.general.max_samples)
            yield Score(
                task=name,
                metric=metric,
                variant=shots,
                value=number(row[metric]),
                # The mean of several standard errors is not that of their mean.
                stderr=None if _is_mean(key) else number(row.get(f"{metric}_stderr")),
                higher_is_better=tasks[0].direction(metric) if tasks else None,
                completed=completed,
                total=total,
                dataset=report.task(key).dataset,
            )


def _problems(report: _Report) -> Iterator[str]:
    if not report.general.model_name:
        yield "The report does not say which model ran."
    limit = report.general.max_samples
    tasks = [report.task(key) for key in report.results if not _is_mean(key)]
    if limit and _counts(tasks, limit)[1] is None:
        yield f"The run was cut short by --max-samples {limit}."
    scored = {name for key, row in report.results.items() if row for name in (key, _split(key)[0])}
    for key in sorted(report.config_tasks.keys() - scored):
        if report.config_tasks[key].hf_repo:
            yield f"{key} was to be run, and has no score."
