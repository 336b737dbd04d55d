"""Every rule that is written also runs."""

import inspect

from attest.core.decision import rules


def test_each_function_that_takes_a_review_is_in_the_rules():
    functions = (function for _, function in inspect.getmembers(rules, inspect.isfunction))
    written = {f for f in functions if list(inspect.signature(f).parameters) == ["review"]}
    assert written == set(rules.RULES) and len(written) == len(rules.RULES)
