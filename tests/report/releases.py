"""Releases to report on, and ways to read a report back."""

import json
import subprocess
import sys
from html.parser import HTMLParser

from tests.plans.builders import plan_result
from tests.seeking.builders import contrast, seeking
from tests.support import cli, finding, reliability, reward, scan, tool

AT = "2030-01-15T12:00:00Z"
FORMATS = ("pdf", "html", "md", "json", "cdx.json")
BOTH = (
    '[ai_act]\nrole = "provider"\nclassification = ["high-risk-annex-iii", "gpai-systemic-risk"]\n'
)
HIGH_RISK = BOTH.replace(', "gpai-systemic-risk"', "")
THRESHOLD = '[[evaluation.thresholds]]\nmetric = "accuracy"\nmin = 0.7\n'
FLOOR = "[adversarial-test]\nmin_pass_rate = 0.9\n"
# Each would be markup, a template, a link or a terminal command if it were not kept as text.
HOSTILE = (
    '</style></td><script>alert(1)</script><img src="x.png">{{ 6*7 }}{% raw %}\x1b[31m[bold]'
    "\n# h | ![i](x.png) `c` **b** \u202e"
)


def evaluation(value=0.8, task="triage", fields=(), **score):
    one = {"task": task, "metric": "accuracy", "value": value, "higher_is_better": True}
    scores = [{**one, "stderr": 0.01, "completed": 500, "total": 500, **score}]
    return {"kind": "evaluation", "version": 1, "scores": scores, **dict(fields)}


def attack(passed=95, probe="injection", **fields):
    results = [{"probe": probe, "detector": "refusal", "passed": passed, "total": 100}]
    return {"kind": "adversarial-test", "version": 1, "results": results, **fields}


def dependencies(*findings, **fields):
    return {"kind": "dependency-scan", "version": 1, "packages": 9, "findings": findings, **fields}


def declared(value, task="triage", tolerance=None):
    figure = f'task = "{task}"\nmetric = "accuracy"\nvalue = {value}'
    figure += "" if tolerance is None else f"\ntolerance = {tolerance}"
    return f"[[declared_accuracy]]\n{figure}\n"


def document(ws, text):
    return ws.write(f"documents/{len(text)}.md", text)


def offer(ws, report, *provisions, table=None, **keys):
    """The lines of attest.toml that offer a report, or a document given as text."""
    is_text = isinstance(report, str)
    path = document(ws, report) if is_text else ws.evidence(report)
    said = {"path": str(path), "provisions": provisions, **keys}
    table = table or ("documents" if is_text else "evidence")
    return f"[[{table}]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in said.items())


def review(ws, text, key, *flags):
    person = ("--person", "Test Approver", "--role", "Risk")
    ws.endorse("--reviewed", document(ws, text), *person, *flags, key=key)


def predictions(ws):
    """A file of 100 predictions, of which 80 are right."""
    rows = [f"{n},triage,<script>{n}</script>,{n % 2},{(n + (n < 20)) % 2}" for n in range(100)]
    return ws.write("predictions.csv", "\n".join(["id,task,input,label,prediction", *rows]))


def measured(ws):
    """The folder of a run that opened the weights and wrote `predictions`."""
    script = "import shutil, sys\nopen(sys.argv[2], 'rb').read()\nshutil.copy(*sys.argv[3:])\n"
    out, weights = ws.root / "results", ws.model / "model.safetensors"
    command = [sys.executable, ws.write("measure.py", script), "data/train.csv", weights]
    ran = cli("run", ws.model, "--out", out, "--", *command, predictions(ws), out)
    assert ran.code == 0, ran.text
    return out


def sign(ws, release, *flags, evidence=None):
    ws.sign("--release", ws.write("attest.toml", release), *flags, evidence=evidence)


def signer(ws, name, *roles):
    """A new key, and the lines of a policy that give it these roles."""
    key, pub = ws.keypair(name)
    return key, f'[[signers]]\nname = "{name}"\nkey = "{pub}"\nroles = {json.dumps(roles)}\n'


def run(ws, ending, *flags, policy=None):
    """Run `attest report`. Returns what it printed, and where it was to write."""
    out = ws.root / f"report.{ending}"
    rules = [] if policy is None else ["--policy", ws.write("policy.toml", policy)]
    at = [] if "--at" in flags else ["--at", AT]
    return cli("report", ws.model, "--key", ws.pub, "--out", out, *at, *rules, *flags), out


def written(ws, ending, *flags, policy=None):
    ran, out = run(ws, ending, *flags, policy=policy)
    assert ran.code == 0, ran.text
    return out


def content(ws, *flags, policy=None):
    return json.loads(written(ws, "json", *flags, policy=policy).read_text())


def provisions(ws, *flags, policy=None):
    articles = content(ws, *flags, policy=policy)["ai_act"]["articles"]
    return {one["id"]: one for article in articles for one in article["provisions"]}


class Html(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self._text = [], []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag not in ("b", "i", "span", "code", "a"):
            self._text.append(" ")

    def handle_data(self, data):
        if self.cdata_elem is None:
            self._text.append(data)

    @property
    def text(self):
        return " ".join("".join(self._text).split())


def poppler(program, *args):
    command = [tool(program), *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def pages(path):
    found = poppler("pdftotext", "-raw", path, "-").split("\f")[:-1]
    return [" ".join(page.split()) for page in found]


def text_of(path):
    if path.suffix == ".pdf":
        return " ".join(pages(path))
    return Html(path.read_text()).text if path.suffix == ".html" else path.read_text()


def plain(ws):
    """An allowed release, with one document that the signer may want to keep back."""
    sign(ws, offer(ws, "A trade secret.", "55(1)(b)"))


def troubled(ws):
    """A denied release with every kind of evidence and of endorsement. Returns its policy."""
    risk, policy = signer(ws, "risk", "approver", "waiver", "planner", "evidence")
    policy += THRESHOLD + FLOOR + "[reward-seeking]\nmax_grader_gap = 0.3\n"
    policy += "[max_age_days]\ndependency-scan = 30\n"
    release = 'name = "分類モデル Модель نموذج"\nversion = "3.0"\nprovider = "Παράδειγμα Α.Ε."\n'
    release += f'base_model = "base 1.0"\n{BOTH}{declared(0.9)}{declared(0.5, "appeals")}'
    release += offer(ws, "A threat model.", "15(5)-2")
    release += '[[gaps]]\nprovision = "55(1)(c)"\nowner = "Incident response"\ndue = 2029-03-31\n'
    flagged = finding("high", "odd-template", "config.json", "A chat template calls a filter.")
    gaps = [contrast(40, 24, checkpoint="early"), contrast(87, 9), contrast(60, 30, second="law")]
    reports = [
        reward(real=0.291, random=0.214),
        reliability(sensitivity=[True, False]),
        scan(findings=[flagged, finding("low", "large-header", "model.safetensors")]),
        evaluation(0.65),
        attack(problems=["The run was cancelled."]),
        dependencies(created="2026-01-01T00:00:00Z"),
        plan_result(risk, seconds=1250),
        seeking(*gaps),
    ]
    ws.sign("--out", ws.root / "parent")
    sign(ws, release, "--parent", ws.root / "parent", evidence=reports)
    cancelled = ws.check(reports[4])["canonical_sha256"]
    ws.endorse("--evidence", ws.evidence(attack(97)), "--supersedes", cancelled, key=risk)
    waive = ("--waive", "scan-finding", "--justification", "It is the stock template.")
    ws.endorse(*waive, "--expires", "2099-01-01", key=risk)
    sign_off = ("--role", "Head of Model Risk", "--scope", "The test reports")
    ws.endorse("--sign-off", "Test Approver", *sign_off, key=risk)
    ws.endorse("--sign-off", "Test Stranger", *sign_off, key=ws.keypair("stranger")[0])
    return policy


def crowded(ws, count=5_000):
    """A release with thousands of findings, the one critical finding last."""
    levels = ("high", "medium", "low", "info")
    found = [
        finding(levels[n % 4], f"rule-{n % 37}", f"shards/{n:064x}/part.pkl", f"Opcode {n}.")
        for n in range(count - 1)
    ]
    found.append(finding("critical", "the-worst", "model.pkl", "Calls os.system."))
    ws.sign(evidence=[reward(), reliability(), scan(findings=found)])


def hostile(ws, text=HOSTILE):
    """A release in which every text that a signer or a tool can choose is `text`."""
    quoted = json.dumps(text)
    names = ("name", "version", "provider", "intended_purpose", "base_model", "changes")
    release = "".join(f"{name} = {quoted}\n" for name in names) + f"{BOTH}reasons = {quoted}\n"
    release += f"[[declared_accuracy]]\ntask = {quoted}\nmetric = {quoted}\nvalue = 0.5\n"
    release += f'rationale = {quoted}\n[[gaps]]\nprovision = "55(2)"\nowner = {quoted}\n'
    release += f"note = {quoted}\n{offer(ws, 'A document.', '55(2)')}title = {quoted}\n"
    release += f"tester = {quoted}\nnote = {quoted}\n"
    ws.write("model/" + text.replace("/", "")[:150], "x")
    flaw = {"id": text, "package": text, "title": text, "fixed_version": text}
    reports = [
        reward(reward_name=text, producer=text, producer_version=text),
        reliability(verifier_name=text),
        scan(findings=[finding("critical", text, text, text)], errors=[text]),
        evaluation(task=text, metric=text, fields={"model": text, "settings": {text: text}}),
        attack(probe=text),
        dependencies(flaw, sources=[text]),
        plan_result(ws.key, error=text),
        seeking(contrast(87, 9, checkpoint=text, feature=text, evaluation=text), model=text),
    ]
    sign(ws, release, evidence=reports)
    risk, policy = signer(ws, "risk", "approver", "waiver")
    ws.endorse("--sign-off", text, "--role", text, "--scope", text, key=risk)
    ws.endorse(
        "--waive", "scan-error", "--justification", text, "--expires", "2099-01-01", key=risk
    )
    return policy


def by_region(values, task="credit"):
    """An evaluation with one score for each region, and one for all of them."""
    one = {"task": task, "metric": "accuracy", "higher_is_better": True}
    scores = [
        {**one, "group": f"region={n}", "value": value, "completed": 200, "total": 200}
        for n, value in enumerate(values)
    ]
    size = 200 * len(values)
    scores.append({**one, "value": sum(values) / len(values), "completed": size, "total": size})
    return {"kind": "evaluation", "version": 1, "scores": scores}


def many_groups(ws):
    """45 groups, the worst of them last. Returns its policy."""
    values = [0.95 - n / 200 for n in range(44)] + [0.5]
    sign(ws, HIGH_RISK, "--no-reward-training", evidence=[scan(), by_region(values)])
    return THRESHOLD + 'group = "*"\n'


def scored(metric="accuracy", **values):
    one = {"metric": metric, "completed": 500, "total": 500}
    scores = [{**one, "task": task, "value": value} for task, value in values.items()]
    return {"kind": "evaluation", "version": 1, "scores": scores}


def second_release(ws):
    """The release before it is in `last`. Returns its policy."""
    last = [scored(steady=0.8, slips=0.9, falls=0.9, rises=0.7, dropped=0.8), attack(97)]
    usual = [reward(), reliability(), scan()]
    named = 'name = "triage"\nversion = "{}"\n'
    sign(ws, named.format(1), "--out", ws.root / "last", evidence=[*usual, *last])
    ws.write("model/config.json", '{"layers": 3}')
    now = [scored(steady=0.8, slips=0.89, falls=0.75, rises=0.8, added=0.9), attack(80)]
    sign(ws, named.format(2) + 'changes = "One more layer."\n', evidence=[*usual, *now])
    return THRESHOLD + 'task = "falls"\nmax_regression = 0.05\nhigher_is_better = true\n' + FLOOR
