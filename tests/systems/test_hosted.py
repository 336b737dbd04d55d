import json

import pytest

from tests.log.builders import ReleaseLog, withdraw
from tests.support import cli
from tests.systems.builders import ACCURACY, HOSTED, against, at, measure, sign

ACCEPT = "accept_hosted = true\n"


@pytest.fixture
def bot(ws):
    ws.write("bot/system.md", "You answer questions on parcels.")
    return at(ws, "bot")


def test_a_prompt_with_a_hosted_model_is_a_whole_release(ws, bot):
    run = measure(bot, 0.9, "--release", ws.write("attest.toml", HOSTED))
    sign(bot, toml=HOSTED, evidence=[run])
    assert bot.verify(policy=ACCEPT + ACCURACY).code == 0
    said = cli(
        "verify", bot.model, "--key", ws.pub, "--policy", ws.root / "policy.toml", "--verbose"
    ).out
    assert "hosted weights cannot be checked" in said.splitlines()[0]
    assert "acme/chat@2026-08-06  Its weights cannot be checked." in said


def test_one_file_can_be_the_prompt(ws):
    bot = at(ws, ws.write("prompt.txt", "Be brief.").name)
    sign(bot, toml=HOSTED)
    assert bot.verify(policy=ACCEPT).code == 0


@pytest.mark.parametrize(
    ("accepted", "code"),
    [
        ("false", 1),
        ("[]", 1),
        ('["other/*"]', 1),
        ('["acme/*"]', 0),
        ('["Acme/chat"]', 0),
        ('["acme/chat@2025*"]', 1),
    ],
)
def test_a_protected_stage_needs_accept_hosted(bot, accepted, code):
    sign(bot, toml=HOSTED)
    ran = bot.verify(policy=f"accept_hosted = {accepted}")
    assert (ran.code, ran.codes) == (code, ["hosted-not-accepted"] * code)
    assert "hosted-unchecked" in ran.json["note_codes"]
    assert bot.verify("--stage", "dev").code == 0


def test_a_hosted_model_cannot_hide_in_a_component(ws, rag):
    ws.write("rag/writer/prompt.txt", "Be brief.")
    sign(at(ws, "rag/writer"), toml=HOSTED)
    sign(rag)
    assert against(rag.verify()) == [("writer", "hosted-not-accepted")]
    flags = ("--receipt", ws.root / "receipt.json", "--receipt-key", ws.key)
    assert rag.verify(*flags, policy=ACCEPT).code == 0
    assert "2026-08-06 (weights cannot be checked)" in cli("show", flags[1]).out


@pytest.mark.parametrize(
    ("name", "version", "is_pinned"),
    [
        ("chat", "latest", False),
        ("chat", " LATEST ", False),
        ("chat", "chat-3-5-latest", False),
        ("chat-latest", "1", False),
        ("chat:latest", "2026-01-01", False),
        ("chat", "stable", False),
        ("chat", "v2-stable", False),
        ("chat", "preview", False),
        ("chat", "1.x", False),
        ("chat", ">=1", False),
        ("chat", "1.2+", False),
        ("chat", "${V1}", False),
        ("chat", "2026-XX-XX", False),
        ("chat", "main@1", False),
        ("chat", "2026-08-06", True),
        ("chat", "20260806", True),
        ("chat", "001", True),
        ("chat", "chat-2.5-preview-05-06", True),
        ("stable-diffusion", "stable-diffusion-3.5-v1:0", True),
    ],
)
def test_a_moving_alias_is_refused(bot, name, version, is_pinned):
    toml = f'[[hosted]]\nprovider = "acme"\nname = "{name}"\nversion = {json.dumps(version)}\n'
    ran = sign(bot, toml=toml, expect=0 if is_pinned else 2)
    assert ("moving alias" in ran.err) != is_pinned


@pytest.mark.parametrize("written", ["2026-08-06", "20260806"])
def test_a_version_may_be_written_without_quotes(bot, written):
    signed = sign(bot, "--json", toml=HOSTED.replace('"2026-08-06"', written)).json
    assert signed["release"]["hosted"][0]["version"] == written


def test_a_run_is_tied_to_the_hosted_version(ws, bot):
    run = measure(bot, 0.9, "--release", ws.write("attest.toml", HOSTED))
    sign(bot, toml=HOSTED.replace("08-06", "11-20"), evidence=[run])
    assert "evidence-for-other-model" in bot.verify(policy=ACCEPT + ACCURACY).codes


def test_a_run_that_was_not_told_of_the_hosted_model_says_how_to_mend_that(ws, bot):
    ws.write("bot/settings.json", "{}")
    sign(bot, toml=HOSTED, evidence=[measure(bot)])
    ran = bot.verify(policy=ACCEPT)
    assert "no hosted acme/chat@2026-08-06" in ran.out and "--release attest.toml" in ran.out


def test_two_prompts_on_one_hosted_model_do_not_share_their_bad_news(ws, bot):
    log, other = ReleaseLog(ws), at(ws, "sales")
    ws.write("sales/system.md", "You sell stamps.")
    for release in (bot, other):
        sign(release, toml=HOSTED)
    withdraw(bot)
    for release, code in ((bot, 1), (other, 0)):
        log.publish(release)
        assert log.verify(release, policy=ACCEPT).code == code
