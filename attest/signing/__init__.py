"""Making signatures, with a key kept anywhere or keyless. Verifying imports none of it."""
