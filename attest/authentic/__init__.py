"""Whether a passport and a model are what a trusted signer signed: signatures, parts, every byte.

Nothing here judges evidence or guesses what a file is for.
"""
