import json
import tarfile
from pathlib import Path
from unittest.mock import Mock

import openpyxl
import pytest

from inductor_rig.engine.queue import JobRequest
from inductor_rig.errors import InputError
from inductor_rig.results.journal import read_run
from inductor_rig.results.records import Job, Result
from inductor_rig.results.run_secrets import hidden
from inductor_rig.results.settings import Settings, UpstreamSettings
from inductor_rig.results.stored_plans import job_from
from inductor_rig.scrubbing import Scrubber
from inductor_rig.stacks.build_log import BuildLog
from inductor_rig.stacks.install.variables import inherited
from inductor_rig.suites.job_secrets import revealed, scrubber_for
from inductor_rig.worker.protocol import to_json
from inductor_rig.workflows.dispatcher import Dispatcher
from support import simulated
from support.nights import ACCURACY
from support.reported import CONFIG, stored


def read_back(job):
    return job_from(json.loads(json.dumps(to_json(job))))


def test_settings_hold_no_secret_until_the_job_starts():
    variables = {"WANDB_API_KEY": "SEKRET7", "MIRROR": "https://a:PW1@h/", "NO_TOKEN": "1", "MAX_JOBS": "8"}
    arguments = ("--index", "https://a:PW2@h/", "--token", "SEKRET8", "--password=SEKRET9")
    settings = UpstreamSettings(variables=variables, arguments=arguments, timeout=5)
    job = Job(ACCURACY, "m", hidden(settings))
    assert not any(secret in json.dumps(to_json(job)) for secret in ("SEKRET", "PW1", "PW2"))
    assert job.settings.variables.items() >= {"NO_TOKEN": "1", "MAX_JOBS": "8"}.items()
    assert revealed(job).settings == revealed(read_back(job), job.settings).settings == settings
    assert scrubber_for([revealed(job)]).text("SEKRET8, SEKRET9") == "(secret), (secret)"


def test_the_command_that_was_given_a_secret_can_run_its_stored_jobs_again(tmp_path):
    job = Job(CONFIG, "m", hidden(Settings(variables={"A_KEY": "SEKRET7"})))
    stored(tmp_path / "run", [Result(job, "fail_to_run")])
    dispatcher = Dispatcher(engine := Mock(), Mock())
    dispatcher.expect([job])
    run = read_run(tmp_path / "run")

    dispatcher.submit([JobRequest(run.plan.jobs[0])], run.path)
    [retry], _ = engine.submit.call_args.args
    [to_explain] = dispatcher.with_given_secrets(run).outcomes
    for again in (retry.job, revealed(to_explain.result.job)):
        assert again.settings.variables == {"A_KEY": "SEKRET7"}


def test_a_later_command_takes_a_secret_from_the_environment(monkeypatch):
    settings = UpstreamSettings(variables={"A_KEY": "SEKRET7"}, arguments=("--hf-token", "SEKRET8"))
    job = read_back(Job(ACCURACY, "m", hidden(settings)))
    for name, value in (("A_KEY", "SEKRET7"), ("HARNESS_HF_TOKEN", "SEKRET8")):
        with pytest.raises(InputError, match=f"Set {name} in the environment"):
            revealed(job)
        monkeypatch.setenv(name, value)
    assert revealed(job).settings == settings

    with_address = Job(ACCURACY, "m", hidden(UpstreamSettings(arguments=("https://a:PW2@h/",))))
    with pytest.raises(InputError, match="password was not stored"):
        revealed(read_back(with_address))


def test_a_secret_that_an_earlier_release_stored_is_masked_on_reading_and_still_reaches_the_job(tmp_path):
    settings = UpstreamSettings(variables={"A_KEY": "SEKRET7"}, arguments=("--token", "SEKRET8"))
    reason = "401 for SEKRET7 and SEKRET8 at https://bob:SEKRET9@host/"
    stored(tmp_path / "run", [Result(Job(CONFIG, "m", settings), "fail_to_run", reason)])
    assert "SEKRET8" in Path("run/run.json").read_text()

    run = read_run(tmp_path / "run")
    assert "SEKRET" not in repr(run)
    assert revealed(run.plan.jobs[0]).settings == settings


def test_a_secret_is_found_in_the_forms_that_programs_print():
    scrubber = Scrubber(
        [("A_KEY", "line one\nline/two"), ("URL", "https://bob:p%40ss99@h"), ("SEED", "1234")]
    )
    text = "line one, line%2Ftwo, p@ss99, 1234, ftp://x:y@h/f?token=abc&n=1"
    assert scrubber.text(text) == "(secret), (secret), (secret), 1234, ftp://(secret)@h/f?token=(secret)&n=1"


def test_jobs_inherit_no_secret_looking_variable(monkeypatch):
    secret = (
        "MYSQL_PWD",
        "SSH_KEY_PEM",
        "PGPASSWORD",
        "DEPLOY_KEY_B64",
        "SENTRY_DSN",
        "CLIENTSECRET",
        "DB_PW",
    )
    plain = (
        "PWD",
        "OLDPWD",
        "TORCH_COMPILE_CACHE_KEY_TAG",
        "TOKENIZERS_PARALLELISM",
        "TRITON_PASS_PLUGIN_PATH",
    )
    for name in (*secret, *plain):
        monkeypatch.setenv(name, "value")
    assert inherited().keys() & {*secret, *plain} == set(plain)


def test_what_the_first_release_stored_is_scrubbed_on_its_way_out(task, tmp_path):
    job = Job(CONFIG, "m", Settings(variables={"HF_TOKEN": "SEKRET7"}))
    stored(tmp_path / "run", [Result(job, "fail_to_run", "https://bob:URLPW123@mirror.example/x")])
    Path("run/logs/0.log").write_text("SEKRET7 https://bob:URLPW123@mirror.example/x")
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "refused SEKRET7"
    workbook.save("run/report.xlsx")
    shown = task("summary", "--run", "run", "--to", "out").out
    assert task("publish", "--run", "run", "--format", "archive", "--to", "sent").code == 0
    with tarfile.open(next(Path("sent").iterdir())) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall("out/unpacked")
    assert openpyxl.load_workbook("out/unpacked/run/report.xlsx").active["A1"].value == "refused (secret)"
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    everything = shown + "".join(path.read_text(errors="replace") for path in files)
    assert "mirror.example" in everything and "URLPW123" not in everything and "SEKRET7" not in everything
    assert task("gate", "--run", "out/unpacked").code == 4


def test_a_secret_that_the_stack_passes_reaches_the_job_and_no_log_or_result():
    job = simulated.job("m", ["fail_with_variable", "HF_TOKEN"], device="cpu")
    [result] = simulated.run_all([job], simulated.resources(), HF_TOKEN="SEKRET7", AWS_OUTPUT="refused")
    log = Path("run", result.log).read_text()
    assert result.details.other["length"] == 7
    assert all("(secret) was refused" in each and "SEKRET7" not in each for each in (log, result.reason))


def test_a_secret_that_a_build_prints_is_not_in_its_log():
    log = BuildLog.begin("test")
    log.run("failed", ["/bin/sh", "-c", "echo got $HF_TOKEN"], {"HF_TOKEN": "SEKRET7"})
    assert log.tail() == ["got (secret)"]
