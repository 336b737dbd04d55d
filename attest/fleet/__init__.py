"""Questions about several releases: `attest status` and `attest diff`."""
