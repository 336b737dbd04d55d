"""One view for each kind of evidence. A kind with none is shown from its facts."""

import json
from functools import singledispatch

from attest.core.decision.results import Item
from attest.core.evidence.policy import Policy
from attest.core.evidence.record import Record
from attest.reporting.sections import incentives, scans, scores, training
from attest.reporting.sections.elements import Section, table
from attest.reporting.wording import number


@singledispatch
def section(record: Record, item: Item, policy: Policy) -> Section:
    """The section for a record. A kind that has no view of its own gets a table of its facts."""
    facts = item.facts
    rows = (
        (
            name.replace("_", " ").capitalize(),
            json.dumps(fact, ensure_ascii=False) if isinstance(fact, dict | list) else number(fact),
        )
        for name, fact in facts.items()
    )
    return Section(tables=table({"Fact": 30, "Value": 70}, rows, len(facts), "fact"))


# Each view serves the record that its first parameter is annotated with.
section.register(training.reward_validity)
section.register(training.verifier_reliability)
section.register(incentives.reward_plan)
section.register(incentives.reward_seeking)
section.register(scans.model_scan)
section.register(scans.dependency_scan)
section.register(scans.data_overlap)
section.register(scores.evaluation)
section.register(scores.adversarial_test)
