"""Telling which values of a configuration are models that a loader would fetch."""

import re

from attest.core.common.text import shorten
from attest.core.formats.manifest import suffix_of
from attest.core.inventory.names import role_of
from attest.scanning.examiner import Seen, base_name
from attest.scanning.formats.named_code import words
from attest.scanning.formats.settings import Setting, words_of
from attest.scanning.formats.unpickling import add_import

_MLFLOW = ("models", "runs")
_HUB = r"hf[-_]hub:|hf://"
_REPOSITORY = re.compile(rf"({_HUB})?([A-Za-z0-9][\w.-]+)/(\w[\w.-]+)(@[\w./-]+)?", re.ASCII)
_URL = re.compile(r"([a-z][a-z0-9+]*)://(?:[^/\s]*@)?([^\s?#]++)\S*+")
# What sets a repository's name apart from two words with a slash, such as `mg/dL` or `and/or`.
_LIKE_A_MODEL = re.compile(r"(?=.{5})(?=.*[A-Za-z]{2}).*(-|[Mm]odel)")


def is_record(name: str) -> bool:
    """Whether a file's name says that it records how the model was made, or how it did."""
    file = base_name(name)
    return file == "mlmodel" or not words("files", "records").isdisjoint(words_of(file))


def record(model: str, seen: Seen) -> None:
    """Record a model to fetch as a URL, for the verifier to judge as it does an import."""
    # A URL may hold a password, and this text is signed and shipped.
    if url := _URL.fullmatch(model):
        place = f"{url[1]}://{url[2]}"
    elif model.startswith("/"):
        place = f"file://{model}"
    else:
        place = "hf://" + re.sub(rf"^({_HUB})", "", model)
    add_import(seen, shorten(place, 500))


def judge(setting: Setting, seen: Seen) -> None:
    """Record the value if it is a model in a hub or at a URL, and is not the origin."""
    value = re.sub(r"^(models|runs):/(?=\w)", r"\1://", setting.value.strip())
    repository, url = _REPOSITORY.fullmatch(value), _URL.fullmatch(value)
    if not (repository or url):
        return
    own = words_of(setting.key)
    every = {word for key in setting.keys for word in words_of(key)}
    # Transformers notes in `name_or_path` where each part was loaded from, and timm in its `cfg`.
    if own == ("name", "or", "path") or "pretrained_cfg" in setting.keys:
        return
    says_model = not words("keys", "model").isdisjoint(own)
    if every & words("keys", "origin") or words("keys", "data") & (
        {*own[-1:]} if says_model else every
    ):
        return
    if repository:
        scheme, owner, name, _ = repository.groups()
        is_path = suffix_of(name)[1:] in words("values", "suffixes") or (
            owner.lower() in words("values", "folders")
        )
        is_model = scheme or (not is_path and (says_model or _LIKE_A_MODEL.match(name)))
        if is_model and not (every and every <= words("keys", "itself")):
            record(value, seen)
    elif url and (url[1] in _MLFLOW or ("/" in url[2] and role_of(url[2]) == "weights")):
        record(value, seen)
