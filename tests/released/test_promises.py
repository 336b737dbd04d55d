"""What a released attest showed to programs is still there, and what it signed is unchanged."""

import json
from pathlib import Path

import pytest

from attest.core.evidence.policy import Policy
from tests.released import observe

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/flags.json"))

# Places where a released result was wrong. Each has a line in CHANGELOG.md.
SINCE_4726A74 = {
    # An Inspect log with no score now names its task.
    "records/inspect-ai/all-errors-tolerated.eval",
    "records/inspect-ai/error.eval",
    "records/inspect-ai/no-score.json",
    # A proportion's interval is Wilson's.
    "outputs/verify every-kind/json/evidence/4/facts/scores/0/interval/0",
    "outputs/verify every-kind/json/evidence/4/facts/scores/0/interval/1",
    # An ablation or a plan with no sample size keeps its verdict and gains a warning.
    "outputs/show/json/evidence/0/warnings",
    "outputs/verify every-kind/json/evidence/1/warnings",
    "outputs/verify every-kind/json/evidence/7/warnings",
    "outputs/verify spurious-reward/json/evidence/0/warnings",
    "written/printed/sign/evidence/4/warnings",
    "written/printed/sign/evidence/7/warnings",
    # `probe --rollouts` needs no probe file.
    "flags/probe/PROBES/required",
}
REPORT_FIELDS = json.loads((Path(__file__).parent / "7ec5300/fields.json").read_text())["report"]
ORDINARY = {"allowed-import", "init", "parent", "refusal", "regression", "revoked-ancestor", "run"}
OF_SCANS = ("15(5)-3/parts/1/0", "55(1)(d)/parts/0/0")
OF_SCORES = ("15(1)/parts/0/0", "53(1)(a)/parts/0/0", "55(1)(a)/parts/1/1/0/caveats")
SINCE_7EC5300 = {
    # `probe` takes --env in place of a function, and judges by advantage unless given a cut.
    "flags/probe/MODULE:FUNCTION/required",
    "signatures/attest.instruments.ReliabilityHarness/members/__init__/parameters/pass_score/default",
    # A system past its end of life is inconclusive, and no longer a warning.
    "codes/dependency-scan-alert",
    # The technical file's topic of accuracy also takes retests and overlap.
    "outputs/report/ai_act/map/technical_file/0/kinds",
    # `endorse` says that what it wrote is not yet published.
    *(f"written/printed/endorse {n}/{key}" for n in range(3) for key in ("notes", "note_codes")),
    # `sign` scans by default.
    "signatures/attest.sign/parameters/scan/default",
    # These two are inconclusive, and no longer warnings.
    "codes/plan-gain-unknown",
    "codes/plan-null-test-meets-target",
    # A run dates a report that has no date of its own.
    "passports/show run/json/evidence/0/created",
    "passports/verify run/json/evidence/0/created",
    # A real reward that never paid is a reason, and no longer a warning.
    "corpus/provenir/reward-validity-cli-stub.json/json/evidence/0/reasons",
    "corpus/provenir/reward-validity-cli-stub.json/json/evidence/0/warnings",
    # Provisions and their parts have a `grade`, and no coarser `status`.
    "fields/report/ai_act.articles.provisions.status",
    "fields/report/ai_act.articles.provisions.parts.status",
    # Green is earned by structure, so the provider's own figures and untied results are caveats.
    # Only a general-purpose model has a notice about rewards.
    "outputs/report/ai_act/shortfalls",
    "passports/report every-kind/notices",
    *(f"passports/report {name}/notices" for name in ("init", "regression")),
    *(
        f"passports/report {name}/notices/{n}"
        for name in ORDINARY - {"init", "regression"}
        for n in (0, 1)
    ),
    *(f"passports/report {name}/provisions/{part}" for name in ORDINARY for part in OF_SCANS),
    *(
        f"passports/report {name}/provisions/{part}"
        for name in ("init", "run")
        for part in OF_SCORES
    ),
    # Redundancy has two parts: its tests and its plan.
    *(f"passports/report {name}/provisions/15(4)-2/parts" for name in ORDINARY | {"every-kind"}),
    # Article 53 is one of `articles`.
    "outputs/report/ai_act/articles",
    "outputs/report/ai_act/article_53",
    *(f"fields/report/{key}" for key in REPORT_FIELDS if key.startswith("ai_act.article_53")),
    # Text files are searched as configuration.
    "zoo/ordinary/lightgbm-txt/scan/examined/model.txt",
    "zoo/ordinary/peft-lora-adapter/scan/examined/README.md",
    "zoo/ordinary/peft-lora-adapter/scan/not_searched",
    # A scan under rules 2 keeps its verdict and gains a warning.
    "passports/verify seal/json/evidence/0/warnings",
    *(
        f"passports/{command} {name}/json/evidence/{place}/warnings"
        for command in ("verify", "show")
        for place, names in enumerate(
            [
                ("parent", "revoked-ancestor", "refusal", "allowed-import"),
                ("run", "regression", "init"),
            ]
        )
        for name in names
    ),
}
CORRECTED = {"4726a74": SINCE_4726A74 | SINCE_7EC5300, "7ec5300": SINCE_7EC5300}


def admit_sample_data(monkeypatch):
    """4726a74 allowed sample data, which now takes `accept_backends = ["sample"]`. Saying so in a
    file would change the recorded policy digests. tests/test_vectors.py does use a file."""
    accepts = Policy.accepts_backend
    monkeypatch.setattr(
        Policy, "accepts_backend", lambda policy, name: name == "sample" or accepts(policy, name)
    )


def admit_small_samples(monkeypatch):
    """Both releases passed a result of any size, which now takes `min_samples = 1`."""
    fewest = Policy.fewest_samples
    monkeypatch.setattr(Policy, "fewest_samples", lambda policy, rules: fewest(policy, rules) or 1)


def take_upgrade_steps(monkeypatch):
    """The flags that the changelog gives for the defaults of `sign` and for an unread policy."""
    run = observe.run

    def upgraded(command, *args):
        if command == "sign":
            args += ("--publish-originals", *["--no-scan"] * ("--scan" not in args))
        if command == "check" and "--policy" not in args:
            args += ("--policy", "builtin")
        return run(command, *args)

    monkeypatch.setattr(observe, "run", upgraded)


def lost(old, new, place):
    """Where `new` takes something away from `old`. It may add keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, inner in old.items():
            yield from lost(inner, new.get(key, "is gone"), f"{place}/{key}")
        for key in new.keys() - old.keys():
            if isinstance(new[key], dict) and new[key].get("required") is True:
                yield f"{place}/{key}", "is new and required"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for position, pair in enumerate(zip(old, new, strict=True)):
            yield from lost(*pair, f"{place}/{position}")
    elif old != new:
        yield place, f"was {old!r}, is {new!r}"


def frozen(release, part):
    return json.loads((release / f"{part.__name__}.json").read_text())


@pytest.mark.parametrize(
    ("release", "part"),
    [
        pytest.param(release, part, id=f"{release.name}-{part.__name__}")
        for release in RELEASES
        for part in observe.PARTS
        if (release / f"{part.__name__}.json").exists()
    ],
)
def test_nothing_that_was_released_is_taken_away(release, part, monkeypatch):
    admit_small_samples(monkeypatch)
    take_upgrade_steps(monkeypatch)
    if release.name == "4726a74":
        admit_sample_data(monkeypatch)
    found = dict(lost(frozen(release, part), json.loads(json.dumps(part())), part.__name__))
    assert {at: how for at, how in found.items() if at not in CORRECTED[release.name]} == {}


@pytest.mark.parametrize(
    "new",
    [{}, {"a": [2]}, {"a": [1, 1]}, {"a": [1], "--flag": {"required": True}}],
    ids=["key gone", "value changed", "list longer", "new required flag"],
)
def test_the_comparison_sees_a_break(new):
    assert list(lost({"a": [1]}, new, ""))
    assert not list(lost({"a": [1]}, {"a": [1], "b": 2}, ""))
