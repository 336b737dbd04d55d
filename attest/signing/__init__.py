"""Signatures: the bundle, keys, keyless identities, timestamps, and whom to trust."""
