"""skops files. One is a ZIP whose `schema.json` names every type and function to import."""

import io
import json
import zipfile
from contextlib import suppress
from typing import IO, Any

from attest.core.evidence.kinds.model_scan.imports import is_only_restored
from attest.core.formats.manifest import suffix_of
from attest.scanning.examiner import Seen, Unreadable, note
from attest.scanning.formats import picks
from attest.scanning.formats.allowance import allowance
from attest.scanning.formats.opcodes import OTHER
from attest.scanning.formats.unpickling import add_import, printable

#: A skops schema, without its indentation
MOST_SCHEMA_BYTES = 48 * 2**20
_LOADERS = """
    BytearrayNode BytesNode CachedNode ConstructorFromReduceNode DTypeNode DefaultDictNode DictNode
    FunctionNode JsonNode ListNode LossNode MaskedArrayNode MethodNode NdArrayNode ObjectNode
    OperatorFuncNode PartialNode QuantileForestNode RandomGeneratorNode RandomStateNode SetNode
    SGDNode SliceNode SparseMatrixNode TreeNode TupleNode TypeNode _DictWithDeprecatedKeysNode
""".split()  # noqa: SIM905
# A field is checked whichever object has it, since a node can stand for an earlier one.
_PICKERS = {key: name for name, fields in picks.FIELDS.items() for key in fields}


def claims(name: str, head: bytes) -> bool:
    """Whether it is named `.skops`, or is the schema that such a file holds."""
    return suffix_of(name) == ".skops" or name.rpartition("/")[2] == "schema.json"


def examine(name: str, stream: IO[bytes], seen: Seen) -> None:
    """Note what a schema would import. The examiner of archives sends it here as a member."""
    if suffix_of(name) == ".skops":
        if stream.read(4) != b"PK\x03\x04":
            seen.mislabelled.append("is not a ZIP archive, as a skops file is")
        return
    with allowance(stream, seen):
        text = bytearray()
        while block := stream.read(2**20):
            # JSON has no raw line end inside a string, and skops writes only UTF-8.
            lines = block.split(b"\n") if b"\0" not in block else [block]
            text += b"\n".join([lines[0], *map(bytes.lstrip, lines[1:])])
            if len(text) > MOST_SCHEMA_BYTES:
                raise Unreadable(f"has a schema of more than {MOST_SCHEMA_BYTES >> 20} MiB")
        try:
            json.loads(text, object_hook=lambda node: _visit(node, seen))
        except RecursionError:
            raise Unreadable("has a schema that is nested too deeply") from None
        except ValueError:
            if b'"__loader__"' in text:  # Other tools have a schema.json too.
                note(seen.broken, "has a skops schema that is not JSON")


def canaries() -> dict[str, bytes]:
    """An archive whose schema names os.system."""
    packed = io.BytesIO()
    node = {"__class__": "system", "__module__": "os", "__loader__": "FunctionNode"}
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("schema.json"), json.dumps(node))
    return {"canary.skops": packed.getvalue()}


def _visit(node: dict[str, Any], seen: Seen) -> object:
    """Note what an object names, and keep of it only what its parent needs."""
    if isinstance(generator := node.get("bit_generator"), str):
        add_import(seen, printable(f"numpy.random:{generator}"))
    loader, content = node.get("__loader__"), node.get("content")
    if not isinstance(loader, str):
        for key in node.keys() & _PICKERS.keys():
            picks.check_field(seen, _PICKERS[key], key, node[key])
        return {
            key: node[key] for key in ("func", "module_path", "function") if key in node
        } or None
    if loader == "JsonNode":
        with suppress(ValueError, TypeError):
            return json.loads(content) if content[:1] in '"n' else OTHER  # type: ignore[arg-type, index]
        return OTHER
    if loader not in _LOADERS:
        note(seen.unread, "has a kind of skops node that is not known")
    # Older releases of skops take an operator from `operator`, whatever module is named.
    module = "operator" if loader == "OperatorFuncNode" else node.get("__module__")
    names = [f"{module}:{node.get('__class__')}"]
    match loader, content:
        case "MethodNode", {"func": method}:
            names.append(f"{names[0]}.{method}")
        case "FunctionNode", {"module_path": path, "function": function}:
            names = [f"{path}:{function}", *names[: node.get("__class__") != "function"]]
    for name in map(printable, names):
        add_import(seen, name)
        if is_only_restored(name) and loader not in ("ObjectNode", "CachedNode"):
            note(seen.code, f"uses {name} other than to restore a saved object")
    if isinstance(content, list) and loader in ("TupleNode", "ListNode"):
        (texts := picks.Texts()).add(content)
        return texts
    return None if loader in ("TypeNode", "FunctionNode", "DTypeNode") else OTHER
