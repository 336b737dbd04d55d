"""The codes that the rules in `rules.py` raise."""

from attest.core.common.codes import Code

MISSING = Code(
    "evidence-missing",
    "deny",
    "A kind that the policy requires or limits has no passing evidence.",
    "Sign again with that evidence, or add it with `attest endorse --evidence FILE`.",
)
HIDDEN_CODE = Code(
    "exclusion-hides-code",
    "deny",
    "A signed exclusion hides a file that can run code, or a place that could not be searched.",
    "Remove the file, sign without the exclusion, or list it in the policy's allow_exclusions.",
    waivable=False,
)
WRONG_NAME = Code(
    "model-name-mismatch",
    "deny",
    "The passport is for another model than the policy's model_name.",
    "Deploy the model that the policy names.",
    waivable=False,
)
UNAPPROVED = Code(
    "approvals-missing",
    "deny",
    "Fewer distinct approvers have signed off than the policy requires.",
    "Have more approvers run `attest endorse --sign-off`.",
    waivable=False,
)
REFUSED = Code(
    "release-refused",
    "deny",
    "An approver whom the policy trusts has refused this release.",
    "Answer the refusal and sign a new release. To withdraw it, its signer removes its folder "
    "from the passport's endorsements/.",
    waivable=False,
)
UNPROVEN_TIME = Code(
    "time-not-proven",
    "deny",
    "The policy requires a proven signing time, and there is only a claimed one.",
    "Sign with --tsa URL, and verify with --tsa-root FILE.",
    waivable=False,
)
PARENT_REVOKED = Code(
    "parent-revoked",
    "deny",
    "The model descends from a passport that the policy revokes.",
    "Build on a base model that is not revoked.",
    waivable=False,
)
SETTINGS_UNUSED = Code(
    "settings-unused",
    "note",
    "A policy table that only restates defaults, or `[suppliers]`, had no evidence to apply to.",
    in_report="doubt",
    brief="policy settings that checked nothing",
    rank=4,
)


NO_BASELINE = Code(
    "baseline-missing",
    "deny",
    "The policy sets max_regression, and no baseline was given.",
    "Pass --baseline with the last release, or `--baseline none` if this is the first.",
    waivable=False,
)
ITSELF = Code(
    "baseline-is-this-release",
    "deny",
    "The baseline is this very release, so nothing could have got worse.",
    "Pass the release before it, or `--baseline none` if this is the first. A new release of the "
    "same files needs its own --version.",
    waivable=False,
)
OTHER_NAME = Code(
    "baseline-other-model",
    "deny",
    "The policy sets model_name and max_regression, and the baseline has another name and is not "
    "the parent.",
    "Pass this model's last release. If it was renamed, sign with that release as --parent, or "
    "with its --name.",
)
BASELINE_NAMED_OTHERWISE = Code(
    "baseline-named-otherwise",
    "note",
    "The baseline has another name, and is not the parent.",
    in_report="doubt",
    brief="a baseline of another name",
    rank=6,
)
FIRST_RELEASE = Code(
    "first-release", "note", "--baseline none was given, so the release was compared with nothing."
)
BASELINE_SAME_WEIGHTS = Code(
    "baseline-same-weights",
    "note",
    "The baseline has the same weights as this release.",
    in_report="doubt",
    brief="a baseline with these weights",
    rank=7,
)
JUDGED_EARLIER = Code(
    "judged-earlier",
    "note",
    "`--at` is over an hour before the latest signature, and all that is in the passport still "
    "counts.",
    in_report="doubt",
    brief="judged as of an earlier time",
    rank=2,
)
NO_REWARD_TRAINING = Code(
    "no-reward-training",
    "note",
    "The signer declared that no reward trained the model, which nothing checks.",
    in_report="restated",
)
CODE_UNSCANNED = Code(
    "code-unscanned",
    "note",
    "Some files can run code, there is no scan, and the policy requires none.",
    in_report="doubt",
    brief="unscanned code",
    rank=1,
)
WITHHELD = Code(
    "withheld",
    "note",
    "Some originals are absent, and were judged from their signed records.",
    in_report="restated",
)
TIMESTAMP_UNCHECKED = Code(
    "timestamp-unchecked",
    "note",
    "The passport has a timestamp, and no `--tsa-root` was given to check it.",
)
