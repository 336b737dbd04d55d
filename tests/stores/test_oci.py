"""Artifacts as oras and ModelPack lay them out, in a real registry."""

import base64
import gzip
import hashlib
import io
import json
import tarfile

import pytest

from attest.core.common import limits
from attest.disk.zstandard import zstd
from attest.sources.urls import open_remote, releases_below
from tests.stores import servers
from tests.stores.fixtures import contents
from tests.stores.proxy import Handler, serving
from tests.stores.reading import BIG, MIB, code_of, everything
from tests.support import package

MODEL = {"config.json": b"{}", "empty": b"", "sub/a.bin": BIG, "sub/b.bin": BIG[::-1]}
LOGIN = base64.b64encode(b"me:hunter2").decode()
HTPASSWD = "me:$2b$04$WHEaYNws73v/PH7ltSwk4unjT.nhgtpdyQcnxeWtiA911AJzyrIE2"
PATH, TITLE = "org.cncf.model.filepath", "org.opencontainers.image.title"
PACK = {"tar": bytes, "tar+gzip": gzip.compress, "tar+zstd": zstd.compress}


def tar(files, **attributes):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            for key, value in {"size": len(data), **attributes}.items():
                setattr(member, key, value)
            archive.addfile(member, io.BytesIO(data))
    return out.getvalue()


def push(oci, *layers):
    """Each layer is its bytes, the end of its ModelPack media type, and its annotations."""
    files = {about.get(TITLE, f"layer{i}"): data for i, (data, _, about) in enumerate(layers)}
    notes = {name: {TITLE: "", **layer[2]} for name, layer in zip(files, layers, strict=True)}
    arguments = [
        f"{name}:application/vnd.cncf.model.weight.v1.{layer[1]}"
        for name, layer in zip(files, layers, strict=True)
    ]
    files["notes"] = json.dumps(notes).encode()
    return oci.upload(files, layers=[*arguments, "--annotation-file", "notes"])


def test_folder_layers_give_the_files_that_oras_would_pull(oci):
    assert (
        everything(open_remote(oci.upload(MODEL, layers=["config.json", "empty", "sub/"]))) == MODEL
    )
    assert everything(open_remote(oci.upload(MODEL, layers=["."]))) == MODEL
    named = {f"my-model/{name}": data for name, data in MODEL.items()}
    assert everything(open_remote(oci.upload(named, layers=["my-model"]))) == MODEL


def test_a_folder_pushed_from_python_is_unpacked_and_a_tarball_is_not(oci, tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "a").write_bytes(b"a")
    (tmp_path / "model.tar.gz").write_bytes(tarball := gzip.compress(tar({"b": b"b"})))
    monkeypatch.chdir(tmp_path)
    files = ["sub", "model.tar.gz:application/vnd.oci.image.layer.v1.tar+gzip"]
    package("oras.provider").Registry(insecure=True).push(f"{oci.direct}:v1", files=files)
    assert everything(open_remote(f"{oci.root}:v1")) == {"sub/a": b"a", "model.tar.gz": tarball}


def test_a_compressed_layer_is_read_once_to_list_it_and_once_more_for_its_large_files(
    oci, monkeypatch
):
    monkeypatch.setattr("attest.sources.oci_layers.KEPT_FILE_BYTES", MIB)
    remote = open_remote(oci.upload(MODEL, layers=["."]))
    assert remote.open("config.json").read() == b"{}"
    assert len(oci.proxy.seen("blobs")) == 1
    assert everything(remote) == MODEL
    assert len(oci.proxy.seen("blobs")) == 2
    oci.proxy.cut(MIB, times=3)
    assert remote.open("sub/a.bin", MIB, 2 * MIB).read() == BIG[MIB : 2 * MIB]


@pytest.mark.parametrize("packing", PACK)
def test_modelpack_layers_are_named_by_their_paths(oci, packing, monkeypatch):
    monkeypatch.setattr("attest.sources.oci_layers.KEPT_BYTES", 1)
    files = {"sub/é.bin": BIG[:MIB], "sub/empty": b"", "sub/" + "long" * 50: b"x"}
    packed = (PACK[packing](tar(files)), packing, {PATH: "sub"})
    old = (b"{}", "raw", {"org.cnai.model.filepath": "config.json"})
    remote = open_remote(push(oci, packed, old, (b"text", "raw", {PATH: "docs/README.md"})))
    assert everything(remote) == {**files, "config.json": b"{}", "docs/README.md": b"text"}
    assert remote.open("sub/é.bin", 7, 99).read() == BIG[7:99]


FOLDER = {PATH: "sub", "io.deis.oras.content.unpack": "true"}
GOOD = tar({"a": b"a"})
HEADER = tarfile.TarInfo("long" * 50)
BAD_LAYERS = {
    "no file name": (b"w", "raw", {}),
    "inside a folder": (b"w", "raw", {PATH: "../up"}),
    "'/etc/a'": (tar({"/etc/a": b"a"}), "tar", {PATH: "a"}),
    "twice": (tar({"first": b"other"}), "tar", {PATH: "a"}),
    "link": (tar({"a": b""}, type=tarfile.SYMTYPE, linkname="first"), "tar", {PATH: "a"}),
    "outside the layer's folder": (gzip.compress(GOOD), "tar+gzip", FOLDER),
    "not a sound tar archive": (GOOD + tar({"hidden": b"h"}), "tar", {PATH: "a"}),
    "sound tar archive": (tar({"a": b"a"}, pax_headers={"x": "x" * 2 * MIB}), "tar", {PATH: "a"}),
    "a sound tar": (HEADER.create_pax_global_header({"path": "b"}) + GOOD, "tar", {PATH: "a"}),
    "tar archive": (HEADER.tobuf(tarfile.GNU_FORMAT)[:-512] + tar({"é": b""}), "tar", {PATH: "a"}),
    "second name": (b"w", "raw", {PATH: ".DS_Store", TITLE: "other.py"}),
    "another artifact": (b"{}", "manifest.v1", {PATH: ".DS_Store"}),
    "gzip archive": (gzip.compress(GOOD)[:-9], "tar+gzip", {PATH: "a"}),
    "zstd archive": (GOOD, "tar+zstd", {PATH: "a"}),
    "unpacked, is over": (gzip.compress(tar({"a": bytes(2 * MIB)})), "tar+gzip", {PATH: "a"}),
}


@pytest.mark.parametrize("words", BAD_LAYERS)
def test_a_layer_that_is_not_plain_named_files_is_refused(oci, words, monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", MIB)
    url = push(oci, (b"1", "raw", {PATH: "first"}), BAD_LAYERS[words])
    code_of(lambda: open_remote(url), words)


def test_a_manifest_is_read_as_oras_reads_it_or_not_at_all(oci, tmp_path):
    url = oci.upload({"a": b"1", "extra.py": b"2"})
    moved = json.loads(oci.oras("manifest", "fetch", f"{oci.direct}:v1"))
    moved["config"] = moved["layers"].pop()
    (tmp_path / "manifest").write_text(json.dumps(moved))
    oci.oras("manifest", "push", f"{oci.direct}:v1", "manifest", cwd=tmp_path)
    oci.oras("pull", f"{oci.direct}:v1", "-o", tmp_path / "out")
    assert everything(open_remote(url)) == contents(tmp_path / "out")
    assert "extra.py" in open_remote(url).files
    manifest = oci.oras("manifest", "fetch", f"{oci.direct}:v1").strip()
    for key, words in {
        "Layers": "not what",
        "layer\u017f": "not what",
        "layers": "duplicate",
    }.items():
        oci.proxy.fail(200, body=f'{{"{key}": [], {manifest[1:]}'.encode())
        code_of(lambda: open_remote(url), words)


def test_the_digest_is_ours_and_one_that_was_asked_for_must_be_met(oci):
    url = oci.upload({"a": b"1"})
    pinned, digest = open_remote(url).url, oci.oras("resolve", f"{oci.direct}:v1").strip()
    assert pinned == f"{url}@{digest}"
    other = oci.oras("manifest", "fetch", f"{oci.direct}:v1").replace('"a"', '"b"').encode() + b" "
    oci.proxy.fail(200, times=2, headers={"Docker-Content-Digest": digest}, body=other)
    code_of(lambda: open_remote(pinned), "another manifest")
    assert open_remote(url).url.endswith(hashlib.sha256(other).hexdigest())


def test_an_index_is_refused_and_tags_are_listed_without_signatures(oci, tmp_path):
    url = oci.upload({"a": b"1"})
    oci.oras("tag", f"{oci.direct}:v1", "latest", f"sha256-{'0' * 64}.sig")
    first = json.loads(oci.oras("manifest", "fetch", "--descriptor", f"{oci.direct}:v1"))
    kind = "application/vnd.oci.image.index.v1+json"
    index = {"schemaVersion": 2, "mediaType": kind, "manifests": [first]}
    (tmp_path / "index").write_text(json.dumps(index))
    oci.oras("manifest", "push", f"{oci.direct}:all", "index", cwd=tmp_path)
    code_of(lambda: open_remote(f"{oci.root}:all"), "index")
    assert everything(open_remote(oci.root)) == {"a": b"1"}
    assert releases_below(url) == [url]
    # This registry gives all tags at once, so the proxy plays the first page.
    more = {"Link": f'</v2/{oci.name}/tags/list?n=1&last=a>; rel="next"'}
    oci.proxy.fail(200, headers=more, body=b'{"tags": ["a"]}')
    assert releases_below(oci.root) == [f"{oci.root}:{tag}" for tag in ("a", "all", "latest", "v1")]


def test_a_login_is_used_where_the_registry_asks_for_a_password(oci, tmp_path):
    (tmp_path / "users").write_text(HTPASSWD)
    (tmp_path / "a").write_bytes(b"1")
    with servers.registry(tmp_path, auth={"htpasswd": {"realm": "r", "path": "users"}}) as port:
        host = f"localhost:{port}"
        oci.oras("push", "-u", "me", "-p", "hunter2", f"{host}/m:v1", "a", cwd=tmp_path)
        code_of(lambda: open_remote(f"oci://{host}/m:v1"), "access is denied.*oras login")
        oci.oras("login", "-u", "me", "-p", "hunter2", host)
        assert everything(open_remote(f"oci://{host}/m:v1")) == {"a": b"1"}


class Tokens(Handler):
    def do_GET(self):
        asked = self.server.owner
        asked.append(self.headers["Authorization"])
        self.answer(
            503 if len(asked) == 1 else 200, json.dumps({"token": f"t{len(asked)}"}).encode()
        )


def test_a_token_is_fetched_and_renewed_when_it_expires(oci, tmp_path):
    url, asked = oci.upload({"a": b"1"}), []
    logins = {"auths": {f"localhost:{oci.proxy.port}": {"auth": LOGIN}}}
    (tmp_path / "config.json").write_text(json.dumps(logins))
    with serving(Tokens, asked) as port:
        challenge = {"Www-Authenticate": f'Bearer realm="http://127.0.0.1:{port}/",service="s"'}
        oci.proxy.fail(401, "manifests", times=2, headers=challenge)
        oci.proxy.fail(401, "blobs", headers=challenge)
        assert everything(open_remote(url)) == {"a": b"1"}
    assert asked == [f"Basic {LOGIN}"] * 3
    sent = [request.headers["Authorization"] for request in oci.proxy.seen("blobs")]
    assert sent == ["Bearer t2", "Bearer t3"]
