"""Whether a trainer's own files show that a reward trained the model."""

import os
import re
from posixpath import basename

from attest.authentic.model_files import Listing
from attest.core.common import limits
from attest.core.common.errors import InputError
from attest.sources.local import Local

# By file name, what TRL writes there only when it optimises a reward. DPO and its relatives log
# `rewards/chosen`, which is a ratio of likelihoods and no reward that could be ablated.
_SIGNS = {
    "trainer_state.json": re.compile(
        rb'"(?:(?:train[/_]|eval_)?reward(?:_std)?|rewards/[^"\n]{1,200}/mean'
        rb'|objective/(?:rlhf_reward|scores)|env/reward_mean)"\s*:'
    ),
    "training_args.bin": re.compile(rb"(?:GRPO|PPO|RLOO|OnlineDPO|XPO|NashMD)Config"),
    "README.md": re.compile(
        rb"- generated_from_trainer\s(?:\s*- .{1,99}\n){0,20}?- (?:grpo|ppo|rloo)\s"
    ),
}
# Beyond TRL's tags, a card's words only suggest one. `init` reads them, `sign` does not.
_IN_CARD = {"README.md": re.compile(rb"(?i)\b(?:grpo|ppo|rloo|rlhf|rlvr)\b")}


def reward_sign(listing: Listing[Local], with_card: bool = False) -> str | None:
    """The first of a model's files that shows a reward. Excluding it does not hide it."""
    for name in sorted({*listing.files, *listing.excluded}):
        sign = (_IN_CARD.get(name) if with_card else None) or _SIGNS.get(basename(name))
        is_there = sign and os.path.isfile(listing.source.path_of(name))
        if sign and is_there and sign.search(listing.source.head(name, limits.MIB)):
            return name
    return None


def refuse_contradiction(listing: Listing[Local]) -> None:
    """Raise if the model's files contradict the declaration that no reward trained it."""
    if name := reward_sign(listing):
        raise InputError(
            f"{name} shows that a reward trained this model, but the release says that none did.",
            "Leave out --no-reward-training and `reward_trained = false`. Then give the reward's "
            "evidence, or have the verifier's policy say in `require` what it needs.",
        )
