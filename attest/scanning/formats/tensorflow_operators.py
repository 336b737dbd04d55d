"""Which of TensorFlow's operators reach outside the graph. Keras models can hold them too."""

import re
from collections.abc import Set

from attest.scanning.examiner import Seen, known_names, listed

SAVER = {
    *("Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints"),
    *("Restore", "RestoreV2", "RestoreSlice"),
}
# They read a vocabulary, which a SavedModel keeps among its assets.
TABLES = {"InitializeTableFromTextFile", "InitializeTableFromTextFileV2"}
_KNOWN = "tensorflow.txt"
_REACH = {
    "call Python or native code": re.compile(
        r".*PyFunc.*|_?XlaHostCompute.*|XlaCustomCall.*|DatasetFromGraph"
    ),
    "read or write files": re.compile(
        r"(Read|Write)File|.*MatchingFiles.*|.*Reader.*|ImmutableConst|FileSystemSet.*"
        r"|.*(TextLine|TFRecord|FixedLengthRecord|CSV|LMDB|Sql|Snapshot\w*|Save|Load)Dataset.*"
        r"|DatasetToTFRecord|ExperimentalDatasetToTFRecord|RecordInput|LoadAndRemapMatrix"
        r"|GenerateVocabRemapping|CreateSummary(File|Db)Writer|Debug(Identity|NanCount).*"
        r"|DebugNumericSummary|DistributedSave|DumpTensor|CalibrationStatisticsSaver"
        r"|InitializeTableFromTextFile.*|DTensorRestoreV2"
        r"|(Save|Restore)(V2|Slices?)?|MergeV2Checkpoints|CacheDataset.*"
    ),
    "use the network": re.compile(r"(Try)?Rpc.*|DataServiceDataset.*|RegisterDataset.*"),
}


def any_known(operators: Set[str]) -> bool:
    """Whether any of these is one of TensorFlow's own operators."""
    return not known_names(_KNOWN).isdisjoint(operators)


def judge(
    operators: Set[str],
    seen: Seen,
    functions: Set[str] = frozenset(),
    files: Set[str] = frozenset(),
) -> None:
    """Note the operators that run code, reach files or the network, or are not TensorFlow's.

    `functions` are those that the graph defines. `files` are operators that it points at a file.
    """
    known = operators & known_names(_KNOWN)
    reaching = {what: set(filter(rule.fullmatch, known)) for what, rule in _REACH.items()}
    reaching["read or write files"] |= files
    for what, names in reaching.items():
        if names:
            told = f"has TensorFlow operators that {what}: {listed(names)}"
            seen.dangers.append(("tensorflow-operator", told))
    if "XlaCallModule" in operators:
        seen.code.append("holds a compiled StableHLO program, which is not read")
    if custom := operators - known - functions:
        seen.code.append(f"has operators that are not TensorFlow's own: {listed(custom)}")
