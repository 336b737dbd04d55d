"""Checking bundles: public keys, keyless identities, timestamps, and whom to trust."""
