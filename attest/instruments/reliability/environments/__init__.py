"""Taking RL environments as their libraries define them, and auditing many at once."""
