"""A copy of a frozen vector, put to attest and to the page alike."""

import json
import shutil

from tests.support import ROOT, cli

VECTORS = {
    f"{index.parent.name}/{name}": case["arguments"]
    for index in sorted(ROOT.glob("tests/vectors/*/index.json"))
    for name, case in json.loads(index.read_text()).items()
}


class Case:
    """attest is run in `root`, so make that the working folder first."""

    def __init__(self, name, root):
        self.root = shutil.copytree(ROOT / "tests/vectors" / name, root)
        self.arguments = list(VECTORS[name])
        self.model = root / self.arguments[0]
        beside = self.model.with_name(f"{self.model.name}.passport")
        self.passport = self.model / "passport" if self.model.is_dir() else beside
        self.key = self.option("--key")

    def option(self, flag):
        given = flag in self.arguments
        return self.root / self.arguments[self.arguments.index(flag) + 1] if given else None

    def send(self, name, data):
        """From now on, this one file is all that the verifier has."""
        (self.root / name).write_bytes(data)
        self.arguments = ["--skip-model", "--passport", name, "--key", self.key.name]
        self.arguments += ["--policy", "builtin"]

    def by_attest(self):
        """The verdict in the page's terms, or None where attest does not call it authentic."""
        ran = cli("verify", *self.arguments, "--json")
        if ran.code > 1:
            return None, ran
        unsealed = {"attachment-only", "seal-untrusted"} & set(ran.json["note_codes"])
        return "passport-only" if unsealed else "authentic", ran

    def by_page(self, reader):
        log = self.root / "log"
        others = [key for key in self.root.glob("*.pub") if key != self.key]
        return reader.check(
            report=self.option("--passport") or (None if self.model.is_dir() else self.passport),
            withheld="--allow-withheld" in self.arguments,
            signer=self.key,
            others=others if "policy.toml" in self.arguments else None,
            model=None if "--skip-model" in self.arguments else self.model,
            log=log if log.exists() else None,
            parts={"writer": self.root / "writer"},
        )
