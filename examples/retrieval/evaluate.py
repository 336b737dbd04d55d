"""Puts each question to the whole system, and writes one row for each: evaluate.py SYSTEM FILE."""

import csv
import json
import re
import sys
from pathlib import Path

from assistant import Assistant

assistant = Assistant(Path(sys.argv[1]))
with open(sys.argv[2], "w", newline="") as file:
    rows = csv.writer(file)
    rows.writerow(["id", "correct"])
    for number, item in enumerate(json.loads(Path("questions.json").read_text())):
        words = re.findall(r"\w+", assistant.answer(item["question"]))
        rows.writerow([number, int(item["answer"] in words)])
