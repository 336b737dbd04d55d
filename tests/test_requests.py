"""`Request.of` goes by names, so a field that no flag or keyword matches would be lost silently."""

import inspect
from dataclasses import fields

import pytest

import attest
from attest.cli.main import _parser
from attest.operations.endorse import EndorseRequest
from attest.operations.sign import SignRequest
from attest.operations.verify import VerifyRequest


def names(request):
    return {field.name for field in fields(request)}


@pytest.mark.parametrize(
    ("command", "request_type", "derived"),
    [
        ("verify", VerifyRequest, set()),
        ("sign", SignRequest, {"signing"}),
        ("endorse", EndorseRequest, {"signing", "offer", "withdraw"}),
    ],
)
def test_each_field_has_a_flag(command, request_type, derived):
    args = _parser(command).parse_args([command, "model"])
    assert names(request_type) - vars(args).keys() == derived


@pytest.mark.parametrize(
    ("function", "request_type", "derived"),
    [(attest.verify, VerifyRequest, set()), (attest.sign, SignRequest, {"signing"})],
)
def test_each_field_has_a_keyword(function, request_type, derived):
    assert names(request_type) - inspect.signature(function).parameters.keys() == derived
