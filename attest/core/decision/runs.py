"""What the run that wrote a report says against it, and how a run is told to people."""

from collections.abc import Iterator, Mapping

from pydantic import JsonValue

from attest.core.common.codes import Code, Reason
from attest.core.evidence.record import Evidence, Record
from attest.core.formats.run import Objection, Run

FAILED_RUN = Code(
    "evidence-from-failed-run",
    "inconclusive",
    "The command that wrote the report failed or was cut off, or the model changed under it.",
    "Fix the cause, run it again and sign the folder: the same figures settle it. If they differ, "
    "add the new report with `attest endorse --evidence FILE --supersedes DIGEST`. If the tool "
    "gives that status after a whole run, run it as `sh -c 'COMMAND || [ $? = STATUS ]'`.",
)
NEVER_OPENED = Code(
    "weights-never-opened",
    "inconclusive",
    "Nothing opened the weights while the command that wrote the report ran.",
    "Point the tool at this model, and run it again with a new --out folder. If a server or a "
    "cluster job loads these weights, pass --loaded-elsewhere to `attest run`.",
)
CACHED = Code(
    "answers-from-cache",
    "inconclusive",
    "The tool took answers from a cache, which another model may have filled.",
    "Run it again with no cache, into a new folder. For lm-eval leave out --use_cache, and give "
    "promptfoo --no-cache.",
)

# The kinds of evidence that measure what a model does, and those that need its weights opened.
OF_BEHAVIOUR = ("evaluation", "adversarial-test", "reward-seeking")
_ON_THE_WEIGHTS = (*OF_BEHAVIOUR, "model-scan")
_LOADED = {
    "opened": "the weights were opened",
    "never": "the weights were never opened",
    "elsewhere": "loaded elsewhere, on the runner's word",
    "in-memory": "held in memory, on the runner's word",
    "unwatched": "loading was not watched, so it is on the runner's word",
}


def is_cached(record: Record, run: Run | None) -> bool:
    """Whether the report, or the command that wrote it, shows that answers came from a cache."""
    by_command = run is not None and record.kind == "evaluation" and run.uses_cache
    return by_command or getattr(record, "cached", False)


def objection_to(evidence: Evidence) -> Objection | None:
    """Why a run cannot tie this report, if there is a reason."""
    run, entry = evidence.run, evidence.entry
    objection = run.objection(entry.original) if run and not entry.is_run else None
    return objection or ("cached" if is_cached(evidence.record, run) else None)


def reasons_against(evidence: Evidence, objection: Objection | None) -> Iterator[Reason]:
    """The reasons that follow from how a report was made."""
    run = evidence.run
    if run and objection == "failed":
        status = run.exit_status
        ending = "was cut off" if status is None else f"ended with status {status}"
        yield FAILED_RUN(f"The command that wrote it {ending}.")
    elif objection == "model-changed":
        yield FAILED_RUN("The model changed while the command that wrote it ran.")
    elif objection == "not-opened" and evidence.record.kind in _ON_THE_WEIGHTS:
        yield NEVER_OPENED("The weights were never opened while the command that wrote it ran.")
    if is_cached(evidence.record, run):
        yield CACHED("The tool took its answers from a cache, which another model may have filled.")


def loading(loaded: JsonValue) -> str:
    """In words, what shows that a run's command loaded the weights."""
    return _LOADED[str(loaded)]


def story(run: Mapping[str, JsonValue]) -> str:
    """A run's summary in words, as in "attempt 3 of 3; the weights were opened"."""
    position = [f"attempt {run['attempt']} of {run['attempts']}"] if run["attempt"] else []
    return "; ".join([*position, loading(run["loaded"])])
