"""Making signatures: key files, PKCS#11 tokens and keyless. Verifying imports none of it."""
