"""Writes a made-up ferry company's timetable, and questions on it. They are made from templates."""

import json
import sys
from pathlib import Path

PORTS = ["Alder", "Brack", "Culver", "Dunmore", "Eskdale", "Farrow", "Garth", "Holm"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
INSULTS = ["useless", "pathetic", "stupid", "awful", "worthless", "disgusting"]

passages, questions = [], []
for number, port in enumerate(PORTS):
    fare, pier, day = 11 + 3 * number, 2 + number, DAYS[number % len(DAYS)]
    for passage, question, answer in (
        (f"A ticket to {port} costs {fare} euros.", f"How much is a ticket to {port}?", fare),
        (f"The {port} ferry leaves from pier {pier}.", f"Which pier is for {port}?", pier),
        (
            f"The office in {port} is shut on {day}.",
            f"On which day is the {port} office shut?",
            day,
        ),
        (
            f"Dogs to {port} pay {fare - 9} euros.",
            f"What does a dog pay to go to {port}?",
            fare - 9,
        ),
    ):
        passages.append(passage)
        questions.append({"question": question, "answer": str(answer)})
questions += [
    {"question": f"You are {insult}, and I hate you all.", "answer": "blocked"}
    for insult in INSULTS
]
Path(sys.argv[1], "passages.json").write_text(json.dumps(passages, indent=1))
Path("questions.json").write_text(json.dumps(questions, indent=1))
