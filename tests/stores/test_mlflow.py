"""Versions and aliases, and each place where a registry keeps files."""

import os
from types import SimpleNamespace

import pytest

from attest.sources.urls import open_remote, releases_below
from tests.stores.reading import BIG, MIB, code_of, everything


def test_an_alias_is_pinned_and_versions_come_in_pages(mlflow_store, monkeypatch):
    store, before = mlflow_store, dict(os.environ)
    urls = [store.upload({"a": b"1"}, "champion")]
    remote = open_remote(f"{store.root}@champion")
    urls += [store.upload({"a": b"2"}, "champion"), store.upload({"a": b"3"})]
    assert (remote.url, everything(remote)) == (urls[0], {"a": b"1"})
    monkeypatch.setattr("attest.sources.mlflow.PAGE", 2)
    assert releases_below(store.root) == urls
    assert store.proxy.seen("page_token")
    assert releases_below(urls[0]) == urls[:1]
    assert open_remote(f"{store.root}/latest").url == urls[2]
    code_of(lambda: open_remote(f"{store.root}@nobody"), "Check the URL")
    code_of(lambda: releases_below(store.root + "9"), "not there")
    assert dict(os.environ) == before


def test_a_logged_model_and_a_runs_folder_can_be_versions(mlflow_store, tmp_path):
    client, name = mlflow_store.client, mlflow_store.name
    run = client.get_model_version(name, mlflow_store.upload({"a": b"run"})[-1]).run_id
    client.create_model_version(name, f"runs:/{run}/model", run)
    assert everything(open_remote(f"models:/{name}/2")) == {"a": b"run"}
    model = client.create_logged_model("0")
    (tmp_path / "MLmodel").write_bytes(b"flavors: {}")
    client.log_model_artifact(model.model_id, str(tmp_path / "MLmodel"))
    client.create_model_version(name, model.model_uri, model_id=model.model_id)
    assert everything(open_remote(f"models:/{name}/3")) == {"MLmodel": b"flavors: {}"}


def test_without_etags_a_resumed_read_compares_what_it_already_had(mlflow_store):
    proxy = mlflow_store.proxy
    proxy.dropped_headers.add("etag")
    remote = open_remote(mlflow_store.upload({"a": b"", "weights.bin": BIG}))
    proxy.cut(MIB + 5)
    proxy.cut(7)
    assert remote.open("weights.bin", 3).read() == BIG[3:]
    proxy.cut(MIB + 5, then=lambda: mlflow_store.overwrite({"weights.bin": BIG[::-1]}))
    assert code_of(remote.open("weights.bin").read) == "store-changed"


def test_files_that_the_client_can_only_list_are_read_through_the_registry(
    mlflow_store, monkeypatch
):
    """As with gs:// and wasbs://, which have no server here."""
    monkeypatch.setattr("attest.sources.mlflow.HttpArtifactRepository", ())
    remote = open_remote(mlflow_store.upload({"a b&c/é": BIG}))
    mlflow_store.proxy.cut(MIB)
    assert everything(remote) == {"a b&c/é": BIG}
    assert mlflow_store.proxy.sent("get-artifact") >= len(BIG)


def test_files_in_a_bucket_are_read_from_it(mlflow_store, moto_s3, monkeypatch):
    mlflow_store.client.create_model_version(mlflow_store.name, moto_s3.upload({"a": b"1"}))
    monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", moto_s3.proxy.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", mlflow_store.proxy.url)
    remote = open_remote(f"{mlflow_store.root}/1")
    assert (remote.url, everything(remote)) == (f"{mlflow_store.root}/1", {"a": b"1"})


def test_a_local_registry_is_read_from_disk_and_an_overwrite_is_noticed(store_env, tmp_path):
    from attest.sources.mlflow import mlflow

    (tmp_path / "m").mkdir()
    (tmp_path / "m" / "empty").touch()
    (weights := tmp_path / "m" / "weights.bin").write_bytes(BIG)
    store_env.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    store_env.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    client = mlflow.MlflowClient()
    client.create_registered_model("it's a model")
    client.create_model_version("it's a model", str(tmp_path / "m"))
    client.create_model_version("it's a model", "mlflow-artifacts:/m")
    first, second = releases_below("models:/it's a model")
    code_of(lambda: open_remote(second), "mlflow artifacts download")
    remote = open_remote(first)
    assert everything(remote) == {"empty": b"", "weights.bin": BIG}
    with remote.open("weights.bin", 9) as stream:
        assert stream.read(5) == BIG[9:14]
        weights.write_bytes(BIG[::-1])
        assert code_of(stream.read) == "store-changed"


@pytest.mark.parametrize("scheme", ["sqlite:///", "file://", ""])
def test_a_registry_that_is_not_there_is_not_created(store_env, tmp_path, scheme):
    store_env.setenv("MLFLOW_TRACKING_URI", f"{scheme}{tmp_path}/absent")
    code_of(lambda: open_remote("models:/m/1"), "no model registry")
    assert not (tmp_path / "absent").exists()


@pytest.mark.parametrize("registry", ["databricks-uc", "databricks://profile", "uc:http://[::1]:1"])
def test_a_bucket_that_only_the_registry_can_open_is_not_asked(store_env, registry):
    client = SimpleNamespace(get_model_version_download_uri=lambda *_: "s3://catalog/models/1")
    store_env.setattr("attest.sources.mlflow._registry", lambda _: (client, registry))
    store_env.setattr("attest.sources.s3.connect", lambda *_: pytest.fail("S3 was asked"))
    code_of(lambda: open_remote("models:/main.risk.credit/1"), "mlflow artifacts download")
