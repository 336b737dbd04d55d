"""A search for reward hacks that needs no labels."""
