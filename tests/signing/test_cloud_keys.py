"""The clouds' own clients with dummy credentials: AWS against moto, Google and Azure against
stand-ins. No default credential chain is left anywhere to look."""

import base64
import io
import json
import os
import sys
from functools import partial
from urllib.parse import urlsplit

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

from attest.authentic.public_keys import public_pem
from attest.signing.choosing import open_key
from tests.signing.bundles import b64, sign_as
from tests.signing.standins import Service
from tests.support import cli, package

CURVES = {256: ec.SECP256R1(), 384: ec.SECP384R1(), 521: ec.SECP521R1()}
both_curves = pytest.mark.parametrize("bits", [256, 384])


def sign_digest(key, digest):
    """As the real services do, this refuses what is not a digest of the curve's size."""
    return key.sign(digest, ec.ECDSA(utils.Prehashed(getattr(hashes, f"SHA{key.key_size}")())))


def signs_and_verifies(ws, uri):
    sign_as(ws, "--key", uri, "--force")
    public = cli("pubkey", uri).out
    assert cli("verify", ws.model, "--key", ws.write("cloud.pub", public)).code == 0
    return public.encode()


def refusal(ws, uri):
    ran = sign_as(ws, "--key", uri, expect=2)
    assert not ws.passport.exists()
    return ran.err


@pytest.fixture(scope="module")
def moto():
    server = package("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def aws(moto, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "REGION": "eu-west-1"}
    settings |= {"EC2_METADATA_DISABLED": "true", "ENDPOINT_URL": moto, "MAX_ATTEMPTS": "1"}
    settings |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return package("boto3").Session().client("kms", region_name="eu-west-1", endpoint_url=moto)


@pytest.fixture
def digests(aws, monkeypatch):
    """moto ignores MessageType, and hashes a digest again. This makes it do as AWS does."""
    responses, sent = package("moto.kms.responses").KmsResponse, []
    real = responses.sign

    def sign(self):
        sent.append((self._get_param("MessageType"), len(self._get_param("Message"))))
        return real(self)

    monkeypatch.setattr(responses, "sign", sign)
    monkeypatch.setattr(
        "moto.kms.utils.ECDSAPrivateKey.sign",
        lambda self, message, algorithm: sign_digest(self.private_key, message),
    )
    return sent


def aws_key(aws, spec="ECC_NIST_P256", usage="SIGN_VERIFY"):
    return aws.create_key(KeySpec=spec, KeyUsage=usage)["KeyMetadata"]


@both_curves
def test_aws_signs_a_digest_by_id_alias_or_arn(ws, aws, digests, monkeypatch, bits):
    key = aws_key(aws, f"ECC_NIST_P{bits}")
    aws.create_alias(AliasName=f"alias/ml/p{bits}", TargetKeyId=key["KeyId"])
    found = {signs_and_verifies(ws, f"awskms:///{n}") for n in (key["KeyId"], f"alias/ml/p{bits}")}
    monkeypatch.setenv("AWS_REGION", "us-east-2")  # An ARN has its own.
    assert found == {signs_and_verifies(ws, f"awskms:///{key['Arn']}")}
    assert digests == [("DIGEST", bits // 8)] * 3


def test_an_alias_that_moves_while_hashing_changes_nothing(aws, digests):
    aws.create_alias(AliasName="alias/moving", TargetKeyId=aws_key(aws)["KeyId"])
    key = open_key("awskms:///alias/moving")
    aws.update_alias(AliasName="alias/moving", TargetKeyId=aws_key(aws)["KeyId"])
    assert key.sign_message(b"a statement")
    assert open_key("awskms:///alias/moving").public_key != key.public_key


def test_the_local_check_catches_a_service_that_hashes_again(ws, aws):
    assert "does not verify" in refusal(ws, f"awskms:///{aws_key(aws)['KeyId']}")


def test_an_aws_key_that_cannot_serve_is_explained(ws, aws, monkeypatch):
    for spec, cause in [("ECC_NIST_P521", "ECC_NIST_P256"), ("ECC_SECG_P256K1", "secp256k1")]:
        assert cause in refusal(ws, f"awskms:///{aws_key(aws, spec)['KeyId']}")
    assert "NotFound" in refusal(ws, "awskms:///alias/absent")
    assert "three slashes" in refusal(ws, "awskms://alias/release")
    with Service() as plain:  # A host in the URI means HTTPS, which this does not speak.
        host = plain.url.removeprefix("http://")
        assert f"https://{host}" in refusal(ws, f"awskms://{host}/alias/release")
    monkeypatch.delenv("AWS_REGION")
    assert "specify a region" in refusal(ws, "awskms:///alias/release")


GOOGLE_KEY = "projects/example/locations/global/keyRings/ml/cryptoKeys/release"


class Google(Service):
    """Cloud KMS's REST interface. `versions` maps each enabled one to its key."""

    def __init__(self):
        self.versions = {}
        super().__init__()

    def answer(self, call):
        path = urlsplit(call.path).path.removeprefix(f"/v1/{GOOGLE_KEY}/cryptoKeyVersions")
        if not path:
            assert "filter=state%3DENABLED" in call.path
            names = [{"name": f"{GOOGLE_KEY}/cryptoKeyVersions/{v}"} for v in self.versions]
            return 200, {"cryptoKeyVersions": names}
        key = self.versions.get(path.split("/")[1].removesuffix(":asymmetricSign"))
        if key is None:
            return 404, {"error": {"code": 404, "message": "no such version"}}
        if path.endswith("/publicKey"):
            bits = key.key_size
            kind = f"EC_SIGN_P{bits}_SHA{bits}" if bits != 521 else "RSA_SIGN_PSS_2048_SHA256"
            return 200, {"pem": public_pem(key.public_key()).decode(), "algorithm": kind}
        digest = base64.b64decode(json.loads(call.body)["digest"][f"sha{key.key_size}"])
        return 200, {"signature": b64(sign_digest(key, digest))}


@pytest.fixture
def google(monkeypatch):
    kms = package("google.cloud.kms")
    real, nobody = kms.KeyManagementServiceClient, package("google.auth.credentials")
    monkeypatch.setattr("google.auth.default", lambda *a, **k: pytest.fail("default credentials"))
    with Google() as service:
        client = partial(
            real,
            credentials=nobody.AnonymousCredentials(),
            client_options={"api_endpoint": service.url},
        )
        monkeypatch.setattr(kms, "KeyManagementServiceClient", client)
        yield service


@both_curves
def test_google_signs_with_the_named_or_the_highest_version(ws, google, bits):
    google.versions = {number: ec.generate_private_key(CURVES[bits]) for number in ("10", "9")}
    for ending, version in [("", "10"), ("/cryptoKeyVersions/9", "9"), ("/versions/9", "9")]:
        public = signs_and_verifies(ws, f"gcpkms://{GOOGLE_KEY}{ending}")
        assert public == public_pem(google.versions[version].public_key())


def test_a_google_key_that_cannot_serve_is_explained(ws, google):
    assert "no enabled version" in refusal(ws, f"gcpkms://{GOOGLE_KEY}")
    assert "no such version" in refusal(ws, f"gcpkms://{GOOGLE_KEY}/versions/3")
    google.versions["1"] = ec.generate_private_key(CURVES[521])
    assert "unsupported type" in refusal(ws, f"gcpkms://{GOOGLE_KEY}")


AZURE_HOST = "keys.vault.invalid"


def base64url(*numbers, size):
    data = b"".join(number.to_bytes(size) for number in numbers)
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def key_vault(versions, request):
    """Key Vault's REST interface, for a key `release`. Its latest version is the last."""
    if request.headers.get("Authorization") != "Bearer dummy":
        return 401, {}
    name, version, action = [*urlsplit(request.url).path.split("/")[2:], "", ""][:3]
    if name != "release":
        return 404, {"error": {"code": "KeyNotFound", "message": "no such key"}}
    version = version or list(versions)[-1]
    key, kid = versions[version], f"https://{AZURE_HOST}/keys/release/{version}"
    size = (key.key_size + 7) // 8
    if action == "sign":
        asked = json.loads(request.body)
        assert asked["alg"] == f"ES{key.key_size}"
        signature = sign_digest(key, base64.urlsafe_b64decode(asked["value"] + "=="))
        halves = utils.decode_dss_signature(signature)
        return 200, {"kid": kid, "value": base64url(*halves, size=size)}
    point = key.public_key().public_numbers()
    jwk = {"kid": kid, "kty": "EC-HSM", "crv": f"P-{key.key_size}", "key_ops": ["sign", "verify"]}
    jwk |= {"x": base64url(point.x, size=size), "y": base64url(point.y, size=size)}
    return 200, {"key": jwk, "attributes": {"enabled": True}}


@pytest.fixture
def azure(monkeypatch):
    """The client insists on HTTPS, so its requests are answered in this process."""
    package("azure.keyvault.keys")
    credentials, urllib3, versions = package("azure.core.credentials"), package("urllib3"), {}

    class Dummy:
        def get_token(self, *scopes, **options):
            return credentials.AccessToken("dummy", 2**32)

    def send(adapter, request, **options):
        assert urlsplit(request.url).hostname == AZURE_HOST
        status, reply = key_vault(versions, request)
        challenge = (
            'Bearer authorization="https://login.invalid/t", resource="https://vault.invalid"'
        )
        headers = {"Content-Type": "application/json", "WWW-Authenticate": challenge}
        body = io.BytesIO(json.dumps(reply).encode())
        raw = urllib3.HTTPResponse(body, headers, status, preload_content=False)
        return adapter.build_response(request, raw)

    monkeypatch.setattr("azure.identity.DefaultAzureCredential", Dummy)
    monkeypatch.setattr("requests.adapters.HTTPAdapter.send", send)
    return versions


@both_curves
def test_azure_signs_with_the_named_or_the_latest_version(ws, azure, bits):
    azure.update({name: ec.generate_private_key(CURVES[bits]) for name in ("a1", "b2")})
    uri = f"azurekms://{AZURE_HOST}/release"
    for ending, version in [("", "b2"), ("/a1", "a1")]:
        assert signs_and_verifies(ws, uri + ending) == public_pem(azure[version].public_key())
    key = open_key(uri)
    azure["c3"] = ec.generate_private_key(CURVES[bits])
    assert key.sign_message(b"signed after a rotation")


def test_an_azure_key_that_cannot_serve_is_explained(ws, azure):
    azure["a1"] = ec.generate_private_key(CURVES[521])
    assert "P-256 or P-384" in refusal(ws, f"azurekms://{AZURE_HOST}/release")
    assert "no such key" in refusal(ws, f"azurekms://{AZURE_HOST}/absent")


@pytest.mark.parametrize(
    ("uri", "module"),
    [
        ("awskms:///alias/release", "boto3"),
        ("hashivault://release", "hvac"),
        (f"gcpkms://{GOOGLE_KEY}", "google.cloud.kms"),
        (f"azurekms://{AZURE_HOST}/release", "azure.keyvault.keys"),
    ],
)
def test_a_missing_client_names_the_extra(ws, monkeypatch, uri, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert "'.[stores]'" in refusal(ws, uri)
