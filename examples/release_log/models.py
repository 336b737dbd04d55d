"""Train the example's two models and make its bucket or, given a folder, upload that."""

import sys
from pathlib import Path

import boto3
from botocore.config import Config

# The first request waits for the store to start.
s3 = boto3.client("s3", config=Config(retries={"max_attempts": 12}))


def train(folder: str, rows: int) -> None:
    from safetensors.numpy import save_file
    from sklearn.datasets import load_iris
    from sklearn.linear_model import LogisticRegression

    features, species = load_iris(return_X_y=True)
    model = LogisticRegression(max_iter=1000).fit(features[:rows], species[:rows])
    Path(folder).mkdir()
    tensors = {"weight": model.coef_.copy(), "bias": model.intercept_}
    save_file(tensors, f"{folder}/model.safetensors")


if len(sys.argv) > 1:
    for path in filter(Path.is_file, Path(sys.argv[1]).rglob("*")):
        s3.put_object(Bucket="models", Key=path.as_posix(), Body=path.read_bytes())
else:
    train("v1", 100)  # The data is sorted, so the first hundred rows lack a species.
    train("v2", 150)
    s3.create_bucket(Bucket="models")
