"""Uploads go to moto's S3 server on loopback, with explicit keys and instance metadata off."""

import gzip
import io
import json
import os
import sys
import tarfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import boto3
import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError
from moto.server import ThreadedMotoServer

from inductor_rig.publishing.targets.s3 import Bucket
from inductor_rig.results.runs import Shard
from support import nights


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(endpoint, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return boto3.Session().resource("s3").create_bucket(Bucket=uuid.uuid4().hex)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def uploaded_models(bucket):
    bodies = [gzip.decompress(stored.get()["Body"].read()) for stored in bucket.objects.all()]
    rows = [json.loads(line) for body in bodies for line in body.splitlines()]
    return sorted(row["model"]["name"] for row in rows if row["metric"]["name"] == "passed")


def test_records_have_the_databases_key_and_encoding(publish, night, github, bucket):
    github()
    run = night(1, bert=1.0, gpt="crashed")
    for to in (f"s3://{bucket.name}", f"s3://{bucket.name}/v3/", "out"):
        publish(run, "v3", to, "--job-id", 5)
    [file], [stored] = Path("out").iterdir(), bucket.objects.all()
    assert stored.key == f"v3/org/repo/77/5/{file.name}"
    answer = stored.get()
    assert (answer["ContentType"], answer["ContentEncoding"]) == ("application/json", "gzip")
    rows = gzip.decompress(answer["Body"].read()).splitlines()
    assert list(map(json.loads, rows)) == json.loads(file.read_text())


def test_records_are_uploaded_once_and_only_when_the_run_is_complete(publish, night, github, bucket):
    github()
    bucket.Versioning().enable()  # Each upload then leaves a version, as it leaves rows in the database.
    to = f"s3://{bucket.name}"
    assert "Resume it first" in publish(night(1, bert=1.0, gpt=2.0, missing=["gpt"]), "v3", to, code=5)
    assert not list(bucket.object_versions.all())

    run = night(1, name="resumed", bert=1.0, gpt=2.0)
    publish(run, "v3", to, "--job-id", 5)
    for job in (5, 6):
        assert "is already at" in publish(run, "v3", to, "--job-id", job)
    [version] = bucket.object_versions.all()
    assert not Bucket(bucket.name, "").create(version.key, b"a rival's", {})


@pytest.mark.parametrize("order", [([0], [0, 1]), ([0, 1], [1]), ([1], [0], [1, 0])])
def test_a_shard_is_uploaded_once_whether_alone_or_with_the_others(publish, night, github, bucket, order):
    github()
    whole = {nights.PERFORMANCE.stem: 2}
    shards = [night(n, name=f"{n}/run", shard=Shard(n, 2, whole), **{f"model{n}": 1.0}) for n in range(2)]
    for job, (first, *others) in enumerate(order, 1):
        more = [word for other in others for word in ("--run", shards[other])]
        publish(shards[first], "v3", f"s3://{bucket.name}", "--job-id", job, *more)

    assert uploaded_models(bucket) == ["model0", "model1"]


def test_a_run_is_not_uploaded_again_beside_outside_files_or_under_only(publish, night, github, bucket):
    github()
    run, to = night(1, bert=1.0), f"s3://{bucket.name}"
    nights.accuracy_csv("csvs", gpt="pass")
    for job, more in enumerate([("--only", "cuda"), (), ("--run", "csvs")], 1):
        publish(run, "v3", to, "--commit", "abc123", "--job-id", job, *more)
    assert uploaded_models(bucket) == ["bert", "gpt"]


@pytest.mark.parametrize(("error", "code", "models"), [("SlowDown", 5, []), ("AccessDenied", 0, ["bert"])])
def test_only_a_refused_listing_is_passed_over(publish, night, bucket, monkeypatch, error, code, models):
    real_call = BaseClient._make_api_call

    def call(client, operation, arguments):
        if operation == "ListObjectsV2":
            raise ClientError({"Error": {"Code": error}}, operation)
        return real_call(client, operation, arguments)

    with monkeypatch.context() as patch:
        patch.setattr(BaseClient, "_make_api_call", call)
        publish(night(1, bert=1.0), "v3", f"s3://{bucket.name}", code=code)
    assert uploaded_models(bucket) == models


def test_a_run_that_will_never_be_finished_can_be_uploaded_on_request(publish, night, bucket):
    publish(night(1, bert=1.0, gpt=2.0, missing=["gpt"]), "v3", f"s3://{bucket.name}", "--allow-incomplete")
    assert len(list(bucket.objects.all())) == 1


def test_results_with_a_known_gap_are_not_uploaded(publish, bucket):
    nights.performance_csv("csvs", bert=1.0)
    nights.accuracy_csv("csvs")
    assert "has no rows" in publish("csvs", "v3", f"s3://{bucket.name}", "--commit", "abc123", code=5)
    assert not list(bucket.objects.all())


def test_outside_a_workflow_no_id_is_zero(publish, night, bucket):
    publish(night(0, bert=1.0), "v3", f"s3://{bucket.name}/team")
    [stored] = bucket.objects.all()
    assert stored.key.startswith("team/v3/pytorch/pytorch/1800000000/1/huggingface-")


def test_an_archive_unpacks_to_the_run_and_follows_no_link(publish, night, bucket):
    run = night(1, bert=1.0)
    nights.written(run / "logs/bert.log", "compiled")
    (run / "link").symlink_to(nights.written("private", "not the run's").resolve())
    publish(run, "archive", f"s3://{bucket.name}/nightly/")
    [stored] = bucket.objects.all()
    assert stored.key.startswith("nightly/night1-") and stored.key.endswith(".tar.gz")
    with tarfile.open(fileobj=io.BytesIO(stored.get()["Body"].read())) as packed:
        files = {each.name: packed.extractfile(each).read() for each in packed if each.isfile()}
    assert files == {f"night1/{name}": data for name, data in contents(run).items() if name.name != "link"}


def test_an_archive_keeps_shards_apart_and_takes_only_the_results_of_a_folder(publish, night):
    whole = {nights.PERFORMANCE.stem: 2}
    shards = [night(1, name=f"{n}/run", shard=Shard(n, 2, whole), **{f"model{n}": 1.0}) for n in range(2)]
    csv = nights.accuracy_csv("csvs", bert="pass")
    nights.written("csvs/notes.txt", "not a result")
    publish(shards[0], "archive", "out", "--run", shards[1], "--run", "csvs")
    [file] = Path("out").iterdir()
    with tarfile.open(file) as packed:
        names = {each.name for each in packed if each.isfile()}
    assert names == {
        str(csv),
        *(f"{n}/run/{name}" for n in range(2) for name in ("run.json", "results.jsonl")),
    }


class HangingUp(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.close_connection = True

    do_GET = do_PUT


@pytest.mark.parametrize("form", ["v3", "archive"])
def test_a_failed_upload_is_loud_and_leaves_the_run_whole(publish, night, bucket, monkeypatch, form):
    run = night(1, bert=1.0)
    before = contents(run)
    assert "NoSuchBucket" in publish(run, form, "s3://no-such-bucket", code=5)
    with HTTPServer(("127.0.0.1", 0), HangingUp) as server, monkeypatch.context() as patch:
        threading.Thread(target=server.handle_request, daemon=True).start()
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        assert "The upload to s3://" in publish(run, form, f"s3://{bucket.name}", code=5)
    assert contents(run) == before and not list(bucket.objects.all())
    publish(run, form, f"s3://{bucket.name}")
    assert len(list(bucket.objects.all())) == 1


def test_missing_credentials_or_boto3_say_what_to_do(publish, night, bucket, monkeypatch):
    run = night(1, bert=1.0)
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"):
        monkeypatch.delenv(name)
        assert "Set AWS_ACCESS_KEY_ID" in publish(run, "v3", f"s3://{bucket.name}", code=2)
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert "inductor-rig[s3]" in publish(run, "v3", f"s3://{bucket.name}", code=2)
