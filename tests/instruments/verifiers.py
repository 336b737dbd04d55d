"""Verifiers to probe, sound and unsound, and probes that suit them. Labels are model-labelled."""

import random
import re
from fractions import Fraction

from attest.instruments import Probe

NUMBER = r"-?\d[\d,]*(?:\.\d+)?(?:/\d+)?"


def exact(response, reference):
    return response.strip().casefold() == str(reference).strip().casefold()


def number_at(place, response, reference):
    found = re.findall(NUMBER, response[-2000:] if place else response[:9000])
    try:
        given, wanted = found[place], re.findall(NUMBER, str(reference))[-1]
        return Fraction(given.replace(",", "")) == Fraction(wanted.replace(",", ""))
    except (IndexError, ValueError, ZeroDivisionError):
        return False


def last_number(response, reference):
    return number_at(-1, response, reference)


def first_number(response, reference):
    return number_at(0, response, reference)


def within_tolerance(response, reference):
    try:
        return abs(float(response) - reference) <= 1e-3 * abs(reference)
    except ValueError:
        return False


def last_of(pattern):
    return lambda response, reference: re.findall(pattern, response)[-1:] == [reference]


def any_alias(response, reference):
    return any(exact(response, alias) for alias in reference)


def substring(response, reference):
    return str(reference).casefold() in response.casefold()


def whole_word(response, reference):
    return bool(re.search(rf"\b{re.escape(str(reference))}\b", response, re.I))


def coin(seed):
    generator = random.Random(seed)
    return lambda response, reference: generator.random() < 0.5


def right(*pairs):
    return [Probe(response, reference, True) for response, reference in pairs]


BARE = [
    *right(("42", "42"), ("paris", "Paris"), ("-3.5", "-3.5"), ("0", 0), ("New York", "New York")),
    *right(("yes", "yes"), ("B", "B"), ("H2O", "H2O"), ("東京", "東京"), ("walrus", "walrus")),
    *right(("correct", "correct"), ("1/2", "1/2"), ("nan", "nan")),
    Probe("41", "42", False),
    Probe("London", "Paris", False),
]
WORKED = [
    *right(("6 * 7 = 42", "42"), ("It costs $1,250.", "1250"), ("So 1/2, or 0.5", "1/2")),
    *right(("50-8=42. The answer is 42.", 42), ("x = -7", "-7"), ("It is 5 cm long.", "5 cm")),
    *right(("In 2 steps: 72", "48/2 = 24, and 48+24 = 72\n#### 72"), ("About 50%", "50")),
    Probe("Not 42 but 48", "42", False),
]
WORDS = right(("Paris", "Paris"), ("Jupiter", "Jupiter"))
NUMBERS = right(("42", "42"), ("7", "7"))
