"""Serious incidents: their deadlines, what they deny, and that none can be shed or backdated."""

import json
import shutil
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest

import attest
from attest.core.formats.replies import DETAILS
from tests.log.builders import ReleaseLog, copied, later
from tests.support import cli, scan
from tests.trust.builders import key, signed_with, signer, waive

WAIVER = signer("risk", "waiver")
EVERY_DETAIL = [arg for name in DETAILS for arg in (f"--{name}", f"About the {name}")]


def day(offset):
    return (datetime.now(UTC).date() + timedelta(days=offset)).isoformat()


@pytest.fixture(autouse=True)
def signed(ws):
    signed_with(ws, scan())


@pytest.fixture
def clock(monkeypatch):
    """Sets the signer's clock, in days from today."""

    def set_to(offset):
        moment = datetime.now(UTC).replace(microsecond=0) + timedelta(days=offset)
        monkeypatch.setattr("attest.operations.endorsing.now", lambda: moment)

    return set_to


def step(ws, name, *flags, who="release", expect=0):
    ran = cli("incident", name, ws.model, "--key", key(ws, who), "--json", *flags)
    assert ran.code == expect, ran.text
    return ran


def record(ws, *flags, category="health", aware=0, **options):
    said = ("--title", "Wrong dose", "--category", category, "--aware", day(aware))
    return "--id", step(ws, "record", *said, *flags, **options).json["incident"]["id"]


def state(ran):
    (incident,) = ran.json["incidents"]
    return incident


def deadlines(ran):
    return [(one["what"], one["due"], one["missed"]) for one in state(ran)["deadlines"]]


def classify(ws, classification):
    path = ws.write("attest.toml", f'[ai_act]\nclassification = ["{classification}"]\n')
    ws.sign("--no-reward-training", "--force", "--release", path, evidence=[scan()])


@pytest.mark.parametrize(
    ("classification", "category", "days"),
    [
        ("gpai-systemic-risk", "critical-infrastructure", 2),
        ("gpai-systemic-risk", "cybersecurity", 5),
        ("gpai-systemic-risk", "death", 10),
        ("gpai-systemic-risk", "widespread-infringement", 15),
        ("high-risk-annex-iii", "critical-infrastructure", 2),
        ("high-risk-annex-iii", "widespread-infringement", 2),
        ("high-risk-annex-iii", "death", 10),
        ("high-risk-annex-iii", "cybersecurity", 15),
        ("none", "widespread-infringement", 2),
        ("none", "cybersecurity", 5),
        ("none", "property", 15),
    ],
)
def test_the_first_report_is_overdue_from_the_day_after_its_period(
    ws, classification, category, days
):
    classify(ws, classification)
    record(ws, category=category)
    last_day = ws.verify("--at", f"{day(days)}T23:59:59Z")
    assert deadlines(last_day) == [("initial report", day(days), False)]
    assert last_day.codes == ["incident-open"]
    assert ws.verify("--at", day(days + 1)).codes == ["incident-open", "incident-report-overdue"]


def test_an_incident_runs_from_its_record_to_its_final_report(ws):
    incident = record(ws, "--harm", "One patient", aware=-3)
    assert state(ws.verify())["blank"] == [
        "dates",
        "events",
        "material",
        "response",
        "recommendation",
    ]
    step(ws, "update", *incident, "--reported", day(-1))
    assert deadlines(ws.verify())[1] == ("intermediate report", day(27), False)
    assert "incident-report-overdue" in ws.verify("--at", day(28)).codes

    assert "--response" in step(ws, "resolve", *incident, expect=2).text
    step(ws, "resolve", *incident, "--response", "The dose is now checked by a pharmacist")
    ran = ws.verify()
    assert (ran.code, state(ran)["state"]) == (0, "resolved")
    assert deadlines(ran)[1:] == [("final report", day(60), False)]
    assert "incident-resolved" in ran.json["note_codes"]
    assert ws.verify("--at", day(61)).codes == ["incident-report-overdue"]

    assert "--root-cause" in step(ws, "final", *incident, "--reported", day(0), expect=2).text
    step(ws, "final", *incident, "--reported", day(0), *EVERY_DETAIL)
    ran = ws.verify("--at", day(3000))
    assert (ran.code, state(ran)["state"], state(ran)["blank"]) == (0, "closed", [])
    assert "1 serious incident" in cli("verify", ws.model, "--key", ws.pub).out


def test_article_73_sets_no_period_for_later_reports(ws):
    classify(ws, "high-risk-annex-iii")
    record(ws, "--reported", day(0))
    assert deadlines(ws.verify("--at", day(400))) == [("initial report", day(15), False)]


def test_a_waiver_admits_an_incident_as_it_was_known(ws):
    incident = record(ws, category="cybersecurity")
    waive(ws, "incident-open")
    assert ws.verify(policy=WAIVER).code == 0
    step(ws, "update", *incident, "--category", "death")
    ran = ws.verify(policy=WAIVER)
    assert ran.codes == ["incident-open"]
    assert deadlines(ran) == [("initial report", day(5), False)]
    waive(ws, "incident-open")
    assert ws.verify(policy=WAIVER).code == 0


def test_a_late_report_stays_on_record(ws):
    record(ws, "--reported", day(0), category="death", aware=-11)
    ran = ws.verify()
    assert ran.codes == ["incident-open"] and deadlines(ran)[0] == ("initial report", day(-1), True)
    assert "incident-report-late" in ran.json["note_codes"]


def test_a_day_given_after_the_deadline_does_not_hide_that_it_passed(ws):
    record(ws, "--reported", day(-19), aware=-20)
    assert f"first recorded on {day(0)}" in " ".join(ws.verify().json["notes"])


def test_the_log_outweighs_a_clock_that_was_set_back(ws, clock):
    log = ReleaseLog(ws)
    log.publish()
    clock(-19)
    record(ws, "--reported", day(-19), aware=-20)
    assert deadlines(ws.verify())[0] == ("initial report", day(-5), False)
    assert deadlines(log.verify())[0] == ("initial report", day(-5), True)
    log.publish()
    assert deadlines(log.verify())[0] == ("initial report", day(-5), True)


def test_a_report_that_the_log_held_in_time_stays_in_time_when_signed_again(ws, monkeypatch):
    log = ReleaseLog(ws, None, "--max-age-hours", "10000")
    record(ws, "--reported", day(0), category="critical-infrastructure")
    log.publish()
    signed_with(ws, scan(producer="another"))
    next_week = datetime.fromisoformat(later(days=7))
    for module in ("publish", "history", "verify"):
        monkeypatch.setattr(f"attest.operations.{module}.now", lambda: next_week)
    log.publish()
    assert deadlines(log.verify())[0] == ("initial report", day(2), False)


def test_a_backdated_resolution_does_not_hide_a_missed_update(ws, clock):
    clock(-40)
    incident = record(ws, "--reported", day(-40), aware=-40)
    clock(0)
    step(ws, "resolve", *incident, "--resolved", day(-30), "--response", "Mended")
    assert [missed for _, _, missed in deadlines(ws.verify())] == [False, True, False]


def test_an_incident_cannot_be_shed_by_deleting_it_or_by_signing_again(ws):
    log, clean = ReleaseLog(ws), copied(ws, "clean")
    record(ws)
    log.publish()
    assert clean.verify().code == 0 and log.verify(clean).codes == ["incident-open"]
    shutil.rmtree(clean.passport)
    signed_with(clean, scan(producer="another"))
    log.publish(clean)
    assert log.verify(clean).codes == ["unsettled-elsewhere"]
    signed_with(ws, scan(producer="a third"))
    assert ws.verify().codes == ["incident-open"]


def test_a_resolved_incident_is_still_shown_for_a_passport_that_lacks_it(ws):
    log, clean = ReleaseLog(ws), copied(ws, "clean")
    step(ws, "resolve", *record(ws), "--response", "Mended")
    log.publish()
    shutil.rmtree(clean.passport)
    signed_with(clean, scan(producer="another"))
    log.publish(clean)
    ran = log.verify(clean)
    assert ran.code == 0 and "incident-elsewhere" in ran.json["note_codes"]
    assert "Wrong dose" in cli("incident", "show", clean.model, *log.flags, "--key", ws.pub).out


def test_a_stranger_cannot_resolve_an_incident_by_signing_the_weights_anew(ws):
    log, clean = ReleaseLog(ws), copied(ws, "clean")
    incident = record(ws)
    log.publish()
    theirs = copied(ws, "theirs")
    theirs.key = key(ws, "stranger")
    signed_with(theirs, scan())
    step(theirs, "resolve", *incident, "--response", "Nothing", who="stranger")
    signed_with(theirs, scan(producer="again"))
    log.publish(theirs)
    shutil.rmtree(clean.passport)
    signed_with(clean, scan(producer="another"))
    log.publish(clean)
    assert log.verify(clean).codes == ["unsettled-elsewhere"]


def test_a_resolution_still_counts_once_a_new_key_has_signed_again(ws):
    step(ws, "resolve", *record(ws), "--response", "Mended")
    ws.key, ws.pub = ws.keypair("new")
    signed_with(ws, scan())
    ran = ws.verify()
    assert (ran.code, state(ran)["state"], state(ran)["verified"]) == (0, "resolved", True)


def test_only_its_recorder_or_a_releaser_resolves_an_incident(ws):
    incident, policy = record(ws), signer("lab", "evidence")
    resolved = step(ws, "resolve", *incident, "--response", "Nothing", who="lab")
    assert "reply-by-another" in resolved.json["note_codes"]
    assert ws.verify().codes == ws.verify(policy=policy).codes == ["incident-open"]
    assert ws.verify(policy=signer("lab", "release")).code == 0


def test_a_stranger_s_incident_is_shown_and_denies_once_the_provider_takes_it_up(ws):
    incident = record(ws, who="stranger")
    ran = ws.verify()
    assert ran.code == 0 and not state(ran)["verified"]
    step(ws, "update", *incident, "--harm", "One patient")
    assert ws.verify().codes == ["incident-open"]


def test_details_stay_out_of_the_passport_and_the_log(ws):
    log = ReleaseLog(ws)
    record(ws, "--harm", "Patient 4711", aware=-20)
    log.publish()
    public = [path for top in (ws.model, log.place) for path in top.rglob("*") if path.is_file()]
    assert not any(b"Patient" in path.read_bytes() for path in public)
    (bundle,) = ws.passport.glob("endorsements/*/passport.sigstore.json")
    assert b"Patient" not in b64decode(json.loads(bundle.read_text())["dsseEnvelope"]["payload"])
    assert "Patient" not in str(log.show()) + log.verify().out
    assert "Wrong dose" in log.show()["events"][-1]["text"]
    shown = cli("incident", "show", ws.model, "--key", ws.pub).out
    assert "Patient 4711" in shown and "OVERDUE" in shown and "Unverified" not in shown
    assert "notifies no authority" in shown
    assert "Unverified" in cli("incident", "show", ws.model).out
    assert "overdue" in cli("status", ws.model, "--key", ws.pub).out


def test_status_warns_of_a_report_that_falls_due(ws):
    record(ws, category="death")
    ran = cli("status", ws.model, "--key", ws.pub, "--expiring", "14", "--json")
    assert ran.json["releases"][0]["answers"][0]["when"].startswith(day(11))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "says nothing"),
        (("--aware", day(0)), "moves that later"),
        (("--reported", day(2)), "today"),
        (("--reported", day(-9)), "before"),
        (("--reported", "soon"), "not a time"),
        (("--aware", "0001-01-01"), "--aware"),
        (("--harm", " "), "empty"),
        (("--harm", "x" * 10_001), "limit"),
    ],
    ids=range(8),
)
def test_an_update_that_cannot_be_meant_is_refused(ws, flags, cause):
    incident = record(ws, aware=-3)
    assert cause in step(ws, "update", *incident, *flags, expect=2).text
    assert len(state(ws.verify())["statements"]) == 1


def test_python_records_and_resolves_an_incident(ws):
    said = {"title": "Wrong dose", "category": "death", "aware": day(0)}
    incident = attest.incident("record", ws.model, key=ws.key, **said).incident
    assert incident.summary.endswith(f"the initial report is due by {day(10)}.")
    attest.incident("resolve", ws.model, key=ws.key, id=incident.id, details={"response": "Mended"})
    assert attest.verify(ws.model, key=ws.pub).incidents[0].state == "resolved"
    with pytest.raises(attest.InputError, match="--category"):
        attest.incident("record", ws.model, key=ws.key, **said | {"category": "bad"})
