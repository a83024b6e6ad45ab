import copy
import io
import json
import pickle
from pathlib import Path

import pytest

from inductor_rig.credentials import Masked, holds_secret, masked_arguments, redact, unmasked
from inductor_rig.files import MIB
from inductor_rig.results.run_secrets import secret_arguments
from inductor_rig.results.settings import PytestSettings
from inductor_rig.scrubbing import Scrubber
from inductor_rig.stacks.install.index_config import sources_in, uv_settings
from inductor_rig.stacks.install.variables import inherited


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("--token SEKRET7 -n 5", "--token (secret) -n 5"),
        ("--password=SEKRET7", "--password=(secret)"),
        ("--hf_token SEKRET7 --wandb-api-key=SEKRET7", "--hf_token (secret) --wandb-api-key=(secret)"),
        ("HF_TOKEN=SEKRET7 --env=DB_CREDS=SEKRET7", "HF_TOKEN=(secret) --env=DB_CREDS=(secret)"),
        ("--index https://bob:SEKRET7@host/", "--index https://(secret)@host/"),
        ("--header Authorization:SEKRET7", "--header Authorization:(secret)"),
        ("--header=X-Api-Key:SEKRET7", "--header=X-Api-Key:(secret)"),
        ("--hfToken SEKRET7 --db-pw=SEKRET7", "--hfToken (secret) --db-pw=(secret)"),
        ("--set wandb.api_key=SEKRET7", "--set wandb.api_key=(secret)"),
        ("--pass SEKRET7 --user me:SEKRET7", "--pass (secret) --user me:(secret)"),
        ("--user=me:SEKRET7", "--user=me:(secret)"),
        ('--config {"lr":1,"api_key":"SEKRET7"}', '--config {"lr":1,"api_key":(secret)'),
    ],
)
def test_a_secret_among_arguments_is_masked(given, stored):
    arguments = masked_arguments(given.split())
    assert " ".join(arguments) == stored
    assert " ".join(map(unmasked, arguments)) == given


def test_arguments_that_only_sound_secret_are_kept():
    given = ["--max-new-tokens", "512", "--tokenizer=gpt2", "--token-count", "64", "--use-auth-token", "--x"]
    given += ["--compat", "old", "model.pad_token_id=3", "bench.py::test_token::case"]
    given += ["--min-pass", "5", "--user", "me", '{"pad_token_id": 3, "tokenizer": "gpt2"}']
    assert masked_arguments(given) == given


def test_a_secret_from_a_json_argument_is_masked_where_a_job_prints_it_alone():
    settings = PytestSettings(arguments=("--config", '{"api_key": "SEKRET7", "lr": 1}'))
    assert Scrubber(values=secret_arguments(settings)).text("the key is SEKRET7") == "the key is (secret)"


def test_a_masked_text_keeps_its_secret_in_a_copy_and_gives_it_to_no_file():
    secret = Masked.of("SEKRET7")
    assert "SEKRET7" not in f"{json.dumps({'a': secret})} {secret} {secret!r}"
    assert unmasked(copy.deepcopy(secret)) == unmasked(pickle.loads(pickle.dumps(secret))) == "SEKRET7"


@pytest.mark.parametrize(
    ("link", "clean"),
    [
        ("https://bob:pw@host/issues/1", "https://host/issues/1"),
        ("https://host/i?private_token=abc&id=1", "https://host/i?id=1"),
        ("https://host/i?id=1&jwt=abc", "https://host/i?id=1"),
        ("https://host/i#access_token=abc", "https://host/i"),
        ("https://bob:a/b+c=@host/i?pat=abc", "https://host/i"),
        ("https://host:8080/repo@main", "https://host:8080/repo@main"),
        ("ssh://git@host/repo?ref=main", "ssh://git@host/repo?ref=main"),
    ],
)
def test_a_link_without_its_credentials_is_still_a_link(link, clean):
    assert redact(link) == clean


def test_a_switch_with_a_secret_name_is_inherited_and_a_webhook_is_not(monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("SLACK_URL", "https://hooks.slack.com/services/T0/B0/abc")
    assert inherited().keys() & {"HF_HUB_DISABLE_IMPLICIT_TOKEN", "SLACK_URL"} == {
        "HF_HUB_DISABLE_IMPLICIT_TOKEN"
    }
    assert holds_secret("DB_CREDS", "bob:pw")


def test_the_proxy_of_pip_is_among_the_sources(monkeypatch):
    Path("pip.conf").write_text("[global]\nproxy = http://127.0.0.1:9\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    for name in ("ALL_PROXY", "PIP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    assert sources_in(uv_settings()[1])["ALL_PROXY"] == "http://127.0.0.1:9"


@pytest.mark.parametrize("secret", [b"SEKRET7", b"https://bob:URLPW123@host"])
def test_a_secret_that_spans_two_pieces_of_a_stream_is_found(secret):
    before, target = b"x" * (MIB - len(secret) + 6), io.BytesIO()
    scrubber = Scrubber(values=["SEKRET7"])
    scrubber.copy_text(io.BytesIO(before + secret + b" end"), target)
    assert target.getvalue() == before + scrubber.data(secret) + b" end" != before + secret + b" end"


def test_a_pickle_loses_its_secret_and_still_loads():
    Path("saved").mkdir()
    Path("saved/inputs.pt").write_bytes(pickle.dumps({"key": "SEKRET7"}))
    Scrubber([("A_KEY", "SEKRET7")]).folder(Path("saved"))
    assert pickle.loads(Path("saved/inputs.pt").read_bytes()) == {"key": "*******"}


@pytest.mark.parametrize("spelled", [r"hf\_a&b'c", "hf_a&amp;b&#39;c", r"hf_a\u0026b\u0027c", "hf_a%26b%27c"])
def test_a_secret_is_found_in_the_reports_of_an_earlier_release(spelled):
    text = f"{spelled} https://host/?id=1&amp;token=abc"
    assert Scrubber(values=["hf_a&b'c"]).text(text) == "(secret) https://host/?id=1&amp;token=(secret)"
