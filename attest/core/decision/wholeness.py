"""Why the signed files are not a whole model."""

from attest.core.common.codes import Reason
from attest.core.evidence.kinds.model_scan.flaws import reason_for
from attest.core.formats.manifest import Manifest


def against_model(manifest: Manifest) -> list[Reason]:
    """Flaws that concern code are for the rules on scans, which a policy may do without."""
    return [reason_for(flaw) for flaw in manifest.flaws if not flaw.is_code]
