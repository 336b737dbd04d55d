"""Limits on every input. Each lies above what users bring; `docs/limits.md` lists them."""

from attest.core.common.errors import LIMIT_EXCEEDED, InputError

MIB = 1024 * 1024

KEY_BYTES = 1 * MIB
SETTINGS_BYTES = 1 * MIB
BUNDLE_BYTES = 8 * MIB
NESTING = 100

MODEL_FILES = 1_000_000
MODEL_DEPTH = 100
# The Hub's client keeps two files of its own for each that it downloads.
TOOL_FILES = 3 * MODEL_FILES
DESCRIPTION_BYTES = 16 * MIB
LISTING_BYTES = 192 * MIB
# A scan of a model whose SHA256SUMS is longer names the model's digest, not each file's.
SCAN_LISTING_BYTES = 4 * MIB

# Of a system, counting the components of its components.
COMPONENTS = 100
COMPONENT_DEPTH = 4
ANCESTORS = 1_000

EVIDENCE_FILES = 2_000
FOLDER_FILES = 100_000
ORIGINAL_BYTES = 16 * 1024 * MIB
TEXT_BYTES = 256 * MIB
# A larger report of results is not searched for private text, and stays private.
SUMMARY_BYTES = 32 * MIB
WIDE_CHARACTERS = 128_000_000
JSON_VALUES = 8_000_000
LINE_BYTES = 32 * MIB
LOG_ITEMS = 10_000_000
RECORD_BYTES = 64 * MIB
ALL_RECORDS_BYTES = 96 * MIB

DATASETS = 1_000
# `sign` looks for overlap itself if a test set and the training data come to no more than this.
OVERLAP_AT_SIGNING_BYTES = 32 * MIB

TABLE_ROWS = 100_000
TABLE_LINES = 2_000_000
TABLE_CELLS = 5_000_000
ROW_CHARACTERS = 1_000_000
WORKBOOK_BYTES = 64 * MIB
YAML_BYTES = 1 * MIB
PREDICTION_ROWS = 50_000_000
PREDICTION_CELLS = 300_000_000
# In predictions: the values of one column, the groups of all tasks, and their combinations.
GROUP_NAMES = 1_000
GROUPS = 10_000
GROUP_COMBINATIONS = 100_000
RETEST_ITEMS = 1_000_000
SEED_CHARACTERS = 200

ENDORSEMENTS = 1_000
PASSPORT_FILES = 20_000
PDF_BYTES = 512 * MIB
ARCHIVE_BYTES = 384 * MIB
EXPANDED_BYTES = 4 * 1024 * MIB

LOG_ENTRIES = 10_000_000
LOG_ENTRY_BYTES = 65_535
# Of a model's files of weights, and of the signatures in one logged statement.
LOGGED_DIGESTS = 500
NOTE_BYTES = 1 * MIB
NOTE_SIGNATURES = 100
CLAIM_BYTES = 16 * MIB


def check_size(name: str, size: int, limit: int, fix: str = LIMIT_EXCEEDED.remedy) -> None:
    """Raise if `name` has more bytes than its limit."""
    if size > limit:
        raise InputError(f"{name} is over the limit of {limit // MIB:,} MiB.", fix, LIMIT_EXCEEDED)


def check_count(
    name: str, count: int, limit: int, things: str, fix: str = LIMIT_EXCEEDED.remedy
) -> None:
    """Raise if `name` has more `things` than its limit."""
    if count > limit:
        raise InputError(f"{name} is over the limit of {limit:,} {things}.", fix, LIMIT_EXCEEDED)
