__version__ = "0.1.0"
TOOL = f"attest {__version__}"
