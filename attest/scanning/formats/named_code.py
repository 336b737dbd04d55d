"""Code that configuration names by a dotted path, which a loader imports and calls."""

import re
import sys

from attest.scanning.examiner import Seen
from attest.scanning.formats.messages import quoted

# Training configuration names the layers, optimizers and callbacks of these.
_LIBRARIES = (
    *("torch.nn", "torch.optim", "torch.utils.data", "torchvision.transforms", "torchmetrics"),
    *("torchvision.models", "torchaudio.transforms", "transformers", "diffusers", "peft"),
    *("lightning.pytorch", "pytorch_lightning", "nemo.collections", "sentence_transformers"),
    *("speechbrain.nnet", "speechbrain.lobes", "speechbrain.processing", "speechbrain.decoders"),
    *("monai.networks", "monai.losses", "monai.inferers"),
)
_CLASS = re.compile(r"((?:[A-Za-z]\w*\.)*)([A-Z]\w*)")
# A library's module also holds what it imported for itself.
_BORROWED = re.compile(r"Popen|\w*DLL|\w*Unpickler|(Code|Function)Type|\w*Path|\w+File\w*|Pool")
# These take a pickle as an argument. Only inside a pickle is that argument examined.
_TAKES_PICKLE = ("_load_from_bytes", "loads", "load")


def is_library_class(path: str) -> bool:
    for library in _LIBRARIES:
        if path.startswith(f"{library}.") and (rest := _CLASS.fullmatch(path[len(library) + 1 :])):
            modules = set(rest[1].split("."))
            return not (modules & sys.stdlib_module_names or _BORROWED.fullmatch(rest[2]))
    return False


def imported(path: str, seen: Seen) -> None:
    """Leave the name to the verifier's list of imports."""
    module, _, name = path.rpartition(".")
    if name in _TAKES_PICKLE or not re.fullmatch(r"[\w.]{1,200}", path):
        seen.code.append(f"names {quoted(path)} as code to call")
    else:
        seen.imports.add(f"{module or 'builtins'}:{name}")


def target(path: str, seen: Seen) -> None:
    if path not in ("", "???") and not is_library_class(path):
        imported(path, seen)
