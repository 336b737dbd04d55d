"""Limits on every input. Each lies above what users bring.

The reference lists each constant that has a `#:` comment, here or beside the code that it limits.
"""

from attest.core.common.errors import LIMIT_EXCEEDED, InputError

MIB = 1024 * 1024

#: A key
KEY_BYTES = 1 * MIB
#: A policy, a plan or `attest.toml`
SETTINGS_BYTES = 1 * MIB
#: A signature bundle
BUNDLE_BYTES = 8 * MIB
#: Levels of nesting in JSON, YAML and TOML
NESTING = 100

#: Files and folders in a model, or in a data set
MODEL_FILES = 1_000_000
#: Levels of folders in a model
MODEL_DEPTH = 100
# The Hub's client keeps two files of its own for each that it downloads.
#: Entries in a model's `.git` or `.cache/huggingface`. More count as an added file
TOOL_FILES = 3 * MODEL_FILES
#: A Croissant file, and what is read of a card or a configuration to find a model's weights
DESCRIPTION_BYTES = 16 * MIB
#: `SHA256SUMS`
LISTING_BYTES = 192 * MIB
#: The `SHA256SUMS` past which a scan names the model's digest in place of each file's
SCAN_LISTING_BYTES = 4 * MIB

#: Components of a system, with those of its components; also its hosted models
COMPONENTS = 100
#: Levels of components
COMPONENT_DEPTH = 4
#: Ancestors of a model
ANCESTORS = 1_000
#: Earlier releases that a passport carries beside its baseline. `sign` keeps the first and the last
EARLIER_RELEASES = 8

#: Pieces of evidence in a passport, and runs in one folder
EVIDENCE_FILES = 2_000
#: Files in a folder of evidence
FOLDER_FILES = 100_000
#: A document, or a report that is streamed, as garak's and Inspect's `.eval` are
ORIGINAL_BYTES = 16 * 1024 * MIB
#: A report or a configuration that is parsed whole, and the test set of `overlap`
TEXT_BYTES = 256 * MIB
#: A report of results that is searched for private text. A larger one stays private
SUMMARY_BYTES = 32 * MIB
#: Characters of JSON that holds an emoji or another character above U+FFFF
WIDE_CHARACTERS = 128_000_000
#: Values in a JSON report
JSON_VALUES = 8_000_000
#: One line of a streamed report or of training data
LINE_BYTES = 32 * MIB
#: Attempts in a garak log, and lines in one of lm-eval's files of samples
LOG_ITEMS = 10_000_000
#: One record, or one run's file
RECORD_BYTES = 64 * MIB
#: All of a passport's records, or all its runs' files
ALL_RECORDS_BYTES = 96 * MIB

#: Declared data sets
DATASETS = 1_000
#: A test set with all training data, if `sign` is to search for overlap by itself
OVERLAP_AT_SIGNING_BYTES = 32 * MIB

#: Rows in a table of scores, and numbers in plain results
TABLE_ROWS = 100_000
#: Lines in a table
TABLE_LINES = 2_000_000
#: Cells in a table
TABLE_CELLS = 5_000_000
#: Characters in one row of a CSV or TSV
ROW_CHARACTERS = 1_000_000
#: An `.xlsx` workbook, when expanded
WORKBOOK_BYTES = 64 * MIB
#: Results in YAML
YAML_BYTES = 1 * MIB
#: Rows of predictions
PREDICTION_ROWS = 50_000_000
#: Cells of predictions that are read
PREDICTION_CELLS = 300_000_000
#: Values in a column that gives groups
GROUP_NAMES = 1_000
#: Groups in all the tasks of a file of predictions
GROUPS = 10_000
#: Combinations of those groups
GROUP_COMBINATIONS = 100_000
#: Items in a draw or a retest
RETEST_ITEMS = 1_000_000
#: Characters in the seed of a draw
SEED_CHARACTERS = 200
# What a report shows of single items.
DRAWN_SAMPLES = 5
DRAWN_CHARACTERS = 500
#: An original from which a report draws samples. A larger one gives none
DRAWN_FROM_BYTES = 64 * MIB
#: Items in such an original
DRAWN_FROM_ITEMS = 500_000

#: Endorsements of a passport
ENDORSEMENTS = 1_000
#: Characters in one text of an incident or a finding
REPLY_CHARACTERS = 10_000
#: Files in a passport
PASSPORT_FILES = 20_000
#: A PDF that is given as a passport
PDF_BYTES = 512 * MIB
#: A packed passport: in a PDF, in the log, or as a baseline or a component
ARCHIVE_BYTES = 384 * MIB
#: What a packed passport expands to
EXPANDED_BYTES = 4 * 1024 * MIB

#: Entries in a release log
LOG_ENTRIES = 10_000_000
#: One entry of the log
LOG_ENTRY_BYTES = 65_535
#: Entries of a log that a PDF carries. Past any of these three, it has only the checkpoint
EXTRACT_ENTRIES = 50_000
#: Logged passports and endorsements that a PDF carries
EXTRACT_OBJECTS = 10_000
#: What a PDF carries of a log
EXTRACT_BYTES = 64 * MIB
#: Files of weights, or signatures, that one entry of the log names
LOGGED_DIGESTS = 500
#: A log's checkpoint
NOTE_BYTES = 1 * MIB
#: Signatures on a checkpoint
NOTE_SIGNATURES = 100
#: The entries of one append to the log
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
