"""Patterns and calling repositories in the policy, and a sigstore package that has changed."""

import json

import pytest

from attest.authentic import identities
from attest.core.formats.identity import NamedSigner, Signer
from tests.signing.bundles import sign_as
from tests.support import cli

GITHUB = "https://token.actions.githubusercontent.com"
SHARED = "https://github.com/example/ci/.github/workflows/release.yml"
TAGS, TAGGED = f"{SHARED}@refs/tags/v*", f"{SHARED}@refs/tags/v1.1"
OURS, THEIRS = "https://github.com/example/models", "https://github.com/example/models-fork"


def entry(name="CI", roles=("release", "evidence"), issuer=GITHUB, **fields):
    table = {"name": name, "roles": roles, "issuer": issuer, **fields}
    return "[[signers]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in table.items() if v)


def verify(ws, sigstore, policy, *flags):
    trust = ["--policy", ws.write("policy.toml", policy), "--trusted-root", sigstore.root]
    return cli("verify", ws.model, *trust, *flags)


@pytest.mark.parametrize("who", [{"identity": TAGGED}, {"identity_pattern": TAGS}])
@pytest.mark.parametrize("caller", [OURS, THEIRS, None])
def test_a_policy_pins_who_may_call_a_reusable_workflow(ws, sigstore, who, caller):
    sign_as(ws, *sigstore.signing(TAGGED, GITHUB, repository=caller))
    policy = entry(**who, repository=OURS)
    for flags in ([], ["--identity", TAGGED, "--issuer", GITHUB]):
        ran = verify(ws, sigstore, policy, *flags)
        assert ran.code == (0 if caller == OURS else 3), ran.text
        assert caller is None or f"{caller} running {TAGGED}" in ran.text


def test_without_a_pin_any_caller_is_trusted_and_shown(ws, sigstore):
    sign_as(ws, *sigstore.signing(TAGGED, GITHUB, repository=THEIRS))
    ran = cli("verify", ws.model, *sigstore.trusting(TAGGED, GITHUB), "--json")
    assert (ran.code, ran.json["signer"]["repository"]) == (0, THEIRS)
    assert THEIRS in cli("show", ws.model).out


def test_a_pattern_follows_the_tags_and_still_needs_a_real_certificate(ws, sigstore):
    policy = entry(identity_pattern=TAGS)
    for ref, code in [("heads/v1", 3), ("tags/v1.1", 0), ("tags/v2.0", 0)]:
        sign_as(ws, *sigstore.signing(f"{SHARED}@refs/{ref}", GITHUB), "--force")
        ran = verify(ws, sigstore, policy, "--json")
        assert ran.code == code, ran.text
    signer = ran.json["signer"]
    assert (signer["name"], signer["identity"]) == ("CI", f"{SHARED}@refs/tags/v2.0")
    assert "repository" not in signer
    ran = cli("verify", ws.model, "--policy", ws.root / "policy.toml", "--json")
    assert ran.codes == ["keyless-invalid"]


def test_all_that_one_pattern_matches_is_one_approver(ws, sigstore):
    ws.sign()
    for tag in ("v1", "v2"):
        signing = sigstore.signing(f"{SHARED}@refs/tags/{tag}", GITHUB)
        said = ["--sign-off", tag, "--role", "Risk", "--scope", "All"]
        assert cli("endorse", ws.model, *signing, *said).code == 0
    policy = entry(roles=["approver"], identity_pattern=TAGS)
    policy += entry("Risk", ["approver"], identity="risk@example.com")
    for required, code in [(1, 0), (2, 1)]:
        needs = f"{policy}[approvals]\nrequired = {required}"
        assert verify(ws, sigstore, needs, "--key", ws.pub).code == code


def granted(name, role, **fields):
    named = NamedSigner(name=name, roles=(role,), issuer=GITHUB, **fields)
    return identities.credential(named).model_copy(update={"name": name, "roles": (role,)})


@pytest.mark.parametrize(
    ("pattern", "identity", "matches"),
    [
        (TAGS, TAGGED, True),
        (TAGS, TAGGED + "/more", False),
        (TAGS, TAGGED + "@more", False),
        (TAGS, "https://example.com/" + TAGGED, False),
        (TAGS, TAGGED.replace("release.yml", "releasexyml"), False),
        (TAGS, TAGGED.replace("example", "Example"), False),
        (TAGS, f"{SHARED}@refs/heads/x@refs/tags/v1", False),
        (TAGS.replace("/ci/", "/*/"), TAGGED, True),
        (f"{SHARED}@refs/tags/v?.[0-9]", TAGGED, False),
        (f"{SHARED}@refs/tags/v?.[0-9]", f"{SHARED}@refs/tags/v?.[0-9]", True),
        (f"{SHARED}@refs/tags/*a*a*a*a*b", f"{SHARED}@refs/tags/{'a' * 5000}", False),
    ],
    ids=range(11),
)
def test_a_pattern_covers_the_whole_identity_and_only_a_star_is_special(pattern, identity, matches):
    entries = [granted("CI", "release", identity_pattern=pattern)]
    assert (
        bool(identities.weigh(Signer(identity=identity, issuer=GITHUB), entries).roles) == matches
    )
    assert not identities.weigh(Signer(identity=identity, issuer=GITHUB + "/"), entries).roles


def test_a_signer_has_the_roles_of_every_entry_and_the_name_of_the_closest():
    entries = [
        granted("Any tag", "evidence", identity_pattern=TAGS),
        granted("This tag", "release", identity=TAGGED),
        granted("Elsewhere", "waiver", identity=TAGGED, repository=THEIRS),
    ]
    found = identities.weigh(Signer(identity=TAGGED, issuer=GITHUB, repository=OURS), entries)
    assert (found.name, found.roles) == ("This tag", ("release", "evidence"))


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {"identity_pattern": anyone}
            for anyone in (
                *("*", ".*", "*@*", "*@example.com", "^" + TAGS, "https://*/example/ci"),
                *(
                    "https://github.com/*/*/.github/workflows/*@refs/*/*",
                    "https://github.com/ex*/ci",
                ),
            )
        ),
        {"identity_pattern": TAGS, "issuer": None},
        {"identity_pattern": TAGS, "identity": TAGGED},
        {"identity": TAGGED, "repository": "example/models"},
        {"identity": TAGGED, "repository": "https://github.com/example/*"},
        {"key": "release.pub", "issuer": None, "repository": OURS},
        {"repository": OURS},
    ],
)
def test_an_entry_that_names_anyone_or_nobody_is_refused(ws, fields):
    ran = ws.verify(policy=entry(**fields))
    assert (ran.code, ran.codes) == (2, ["bad-input"])
    assert "identity_pattern" in ran.text or "repository" in ran.text


@pytest.mark.parametrize("change", ["renamed", "other-result", "root-moved"])
def test_a_changed_sigstore_package_is_no_verdict_on_a_passport(ws, sigstore, monkeypatch, change):
    from sigstore.verify import Verifier

    sign_as(ws, *sigstore.signing())
    flags, real = sigstore.trusting(), Verifier._establish_time
    if change == "renamed":
        monkeypatch.delattr(Verifier, "_establish_time")
    elif change == "other-result":
        results = iter([real, lambda *args: [object()]])  # Its own call first, and then ours.
        monkeypatch.setattr(Verifier, "_establish_time", lambda *args: next(results)(*args))
    else:
        monkeypatch.setattr("attest.authentic.keyless._PUBLIC_INSTANCE", "moved")
        flags = flags[2:]
    ran = cli("verify", ws.model, *flags, "--json")
    assert (ran.code, ran.codes) == (2, ["missing-dependency"])


def test_a_changed_sigstore_package_stops_signing_before_anything_is_logged(
    ws, sigstore, monkeypatch
):
    monkeypatch.delattr("sigstore.sign.Signer._signing_cert")
    assert sign_as(ws, *sigstore.signing(), "--json", expect=2).codes == ["missing-dependency"]
    assert not sigstore.fulcio.calls
