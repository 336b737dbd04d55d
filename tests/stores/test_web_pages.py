"""A proxy or a sign-in portal that answers in a store's place is named as the cause."""

import pytest

from attest.sources.urls import open_remote
from tests.stores.reading import code_of, everything

PAGES = [
    b"<html><body><h1>Sign in to the network</h1></body></html>",
    b"\n<!DOCTYPE html>\n<html><body>Blocked<br></body>",
]
# Part of the request for each store's listing, and for a file.
REQUESTS = {
    "moto_s3": ("list-type", "a.bin"),
    "hub": ("/tree/", "a.bin"),
    "mlflow_store": ("path=", "a.bin"),
    "oci": ("/manifests/", "/blobs/"),
}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_web_page_in_place_of_any_answer_is_named(request, kind):
    store, files = request.getfixturevalue(kind), {"a.bin": b"weights", "card.txt": PAGES[0] * 2}
    url = store.upload(files)
    for match in ("", *REQUESTS[kind]):
        for page in PAGES:
            store.proxy.fail(200, match, 99, {"Content-Type": "text/html"}, page)
            assert code_of(lambda: everything(open_remote(url)), "web page") == "store-unavailable"
            store.proxy.heal()
    assert everything(open_remote(url)) == files
