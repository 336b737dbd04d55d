"""The release of attest."""

__version__ = "0.3.0"
TOOL = f"attest {__version__}"
