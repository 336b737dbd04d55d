"""Stores for tests. attest, here or in a subprocess, reaches each through its `proxy`.

`upload` takes a folder or `{name: bytes}`, goes around the proxy, and returns the release's URL.
"""

import os
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.stores import servers
from tests.stores.hub_server import HubHandler, HubState
from tests.stores.proxy import proxy_to, serving
from tests.support import package, tool


def contents(source):
    if isinstance(source, dict):
        return source
    paths = (path for path in Path(source).rglob("*") if path.is_file())
    return {path.relative_to(source).as_posix(): path.read_bytes() for path in paths}


def _unique():
    return "m" + uuid.uuid4().hex[:12]


def _on_disk(source, scratch):
    if not isinstance(source, dict):
        return source
    folder = scratch / _unique()
    for name, data in source.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


class S3:
    bucket = "models"

    def __init__(self, client, proxy):
        self.client, self.proxy, self.prefix = client, proxy, _unique()
        self.root = f"s3://{self.bucket}/{self.prefix}"

    def upload(self, source, name="model"):
        for path, data in contents(source).items():
            key = f"{self.prefix}/{name}/{path}"
            self.client.put_object(Bucket=self.bucket, Key=key, Body=data)
        return f"{self.root}/{name}"

    def etag(self, path):
        return self.client.head_object(Bucket=self.bucket, Key=f"{self.prefix}/{path}")["ETag"]


class Hub(HubState):
    root = "hf://acme"

    def upload(self, source, name="model", branch="main"):
        self.commit(f"acme/{name}", contents(source), branch)
        return f"{self.root}/{name}"


class Mlflow:
    def __init__(self, uri, proxy, scratch):
        self.client = package("mlflow").MlflowClient(uri, uri)
        self.proxy, self.name, self._scratch = proxy, _unique(), scratch
        self.root = f"models:/{self.name}"
        self.client.create_registered_model(self.name)

    def upload(self, source, alias=None):
        """Each upload is the next version."""
        self._run = self.client.create_run("0").info
        self.overwrite(source)
        place = f"{self._run.artifact_uri}/model"
        version = self.client.create_model_version(self.name, place, self._run.run_id).version
        if alias:
            self.client.set_registered_model_alias(self.name, alias, version)
        return f"{self.root}/{version}"

    def overwrite(self, source):
        """Write into the latest version."""
        self.client.log_artifacts(self._run.run_id, str(_on_disk(source, self._scratch)), "model")


class Oci:
    def __init__(self, proxy, scratch):
        self.proxy, self.name, self._scratch = proxy, _unique(), scratch
        self.root = f"oci://localhost:{proxy.port}/{self.name}"
        self.direct = f"localhost:{proxy.upstream}/{self.name}"

    def upload(self, source, tag="v1", layers=None):
        """One layer a file, unless `layers` gives `oras push` other arguments."""
        folder = _on_disk(source, self._scratch)
        layers = layers or [f"./{name}:application/octet-stream" for name in contents(source)]
        self.oras("push", f"{self.direct}:{tag}", *layers, cwd=folder)
        return f"{self.root}:{tag}"

    def oras(self, *args, cwd=None):
        command = [tool("oras"), *args]
        ran = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout


def s3_client(port):
    keys = servers.AWS["AWS_ACCESS_KEY_ID"], servers.AWS["AWS_SECRET_ACCESS_KEY"]
    session = package("boto3").Session(*keys, region_name="us-east-1")
    client = session.client("s3", endpoint_url=f"http://127.0.0.1:{port}")
    client.create_bucket(Bucket=S3.bucket)
    return client


@pytest.fixture(scope="session")
def seaweedfs_server(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as port:
        yield port, s3_client(port)


@pytest.fixture(scope="session")
def moto_s3_server(tmp_path_factory):
    with servers.moto(tmp_path_factory.mktemp("moto")) as port:
        yield port, s3_client(port)


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    with servers.mlflow(tmp_path_factory.mktemp("mlflow")) as port:
        yield port


@pytest.fixture(scope="session")
def registry_server(tmp_path_factory):
    with servers.registry(tmp_path_factory.mktemp("registry")) as port:
        yield port


@pytest.fixture
def store_env(monkeypatch, tmp_path):
    """None of the developer's credentials, and no waiting between tries."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "MLFLOW_", "HF_TOKEN", "ORAS_")):
            monkeypatch.delenv(name)
    own = {"HOME": str(tmp_path), "DOCKER_CONFIG": str(tmp_path), "NO_PROXY": "*"}
    for name, value in (servers.AWS | servers.QUIET | own).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("attest.sources.retries.FIRST_WAIT", 0)
    return monkeypatch


def _s3(server, env):
    port, client = server
    with proxy_to(port) as proxy:
        env.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield S3(client, proxy)


@pytest.fixture
def s3(store_env, seaweedfs_server):
    yield from _s3(seaweedfs_server, store_env)


@pytest.fixture
def moto_s3(store_env, moto_s3_server):
    """Quicker to start than SeaweedFS, and keeps odd keys as they are."""
    yield from _s3(moto_s3_server, store_env)


@pytest.fixture
def hub(store_env, tmp_path):
    constants, state = package("huggingface_hub.constants"), Hub()
    with serving(HubHandler, state) as port, proxy_to(port) as state.proxy:
        for name, constant, value in [
            ("HF_ENDPOINT", "ENDPOINT", state.proxy.url),
            ("HF_TOKEN_PATH", "HF_TOKEN_PATH", str(tmp_path / "no-token")),
            ("HF_HUB_OFFLINE", "HF_HUB_OFFLINE", ""),
        ]:
            store_env.setenv(name, value)
            store_env.setattr(constants, constant, value)
        yield state


@pytest.fixture
def mlflow_store(store_env, mlflow_server, tmp_path):
    with proxy_to(mlflow_server) as proxy:
        package("mlflow").set_tracking_uri(None)  # It would outrank the variable.
        store_env.setenv("MLFLOW_TRACKING_URI", proxy.url)
        yield Mlflow(f"http://127.0.0.1:{mlflow_server}", proxy, tmp_path)


@pytest.fixture
def oci(store_env, registry_server, tmp_path):
    with proxy_to(registry_server) as proxy:
        yield Oci(proxy, tmp_path)


@pytest.fixture(params=["s3", "hub", "mlflow_store", "oci"])
def any_store(request):
    return request.getfixturevalue(request.param)
