from tests.signing.conftest import loopback_only, sigstore, tsa

__all__ = ["loopback_only", "sigstore", "tsa"]
