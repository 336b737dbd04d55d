"""A whole kind of evidence in one file: the energy that training used."""

from typing import Literal

from attest.core.common.codes import CODES, Code
from attest.core.evidence.policy import Rules
from attest.core.evidence.record import Judgement, Record

TOO_MUCH = Code("energy-over-budget", "fail", "Training used too much energy.", "Train less.")
del CODES[TOO_MUCH.name]  # Only the test that uses this kind lists its code.


class EnergyRules(Rules):
    max_kwh: float = 100


class Energy(Record):
    heading = "Energy use"
    remedy = "Attach the meter reading."
    rules = EnergyRules

    kind: Literal["energy-use"] = "energy-use"
    version: Literal[1] = 1
    kwh: float

    def judge(self, context):
        over = self.kwh > EnergyRules.of(context.policy).max_kwh
        reasons = [TOO_MUCH(f"It used {self.kwh:g} kWh.")] if over else []
        return Judgement(f"{self.kwh:g} kWh", {"kilowatt_hours": self.kwh}, reasons)
