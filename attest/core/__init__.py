"""Records, rules, statements, policy and the decision. Pure: no I/O, clock or network."""
