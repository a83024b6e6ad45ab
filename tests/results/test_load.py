from dataclasses import replace
from pathlib import Path

import pytest

from inductor_rig.errors import InputError
from inductor_rig.results.formats.config_names import UNSPECIFIED
from inductor_rig.results.load import open_run
from inductor_rig.results.merging import gaps_in
from support.nights import ACCURACY, accuracy_csv, pytest_json, run, statuses, stored, written


def test_a_tree_merges_shards_and_passes_over_side_files():
    accuracy_csv("night/0", a="pass")
    accuracy_csv("night/1/deep", b="OOM")
    written(f"night/0/{ACCURACY.stem}_compilation_metrics.csv", "dev,name,batch_size,phase\ncuda,a,4,1.0\n")
    written(f"night/0/{ACCURACY.stem}.json", '{"metric": {}}\n')
    written("night/geomean.csv", "Compiler,huggingface\ninductor,1.5x\n")
    Path("night/loop").symlink_to(".")
    read = open_run([Path("night")])
    assert statuses(read) == {"a": "pass", "b": "OOM"}
    assert list(read.by_config) == [replace(ACCURACY, stack="")]
    assert ["geomean.csv" in note for note in read.notes] == [True]


def test_variants_and_unnamed_files_never_merge():
    for stem in (ACCURACY.stem, replace(ACCURACY, variant="no_cudagraphs").stem, "one", "two"):
        accuracy_csv("night", stem, a="pass")
    assert len(open_run([Path("night")]).by_config) == 4


def test_options_say_only_what_the_name_does_not():
    defaults = replace(UNSPECIFIED, suite="other", dtype="float32", mode="inference")
    [config] = open_run([accuracy_csv(".", "huggingface", a="pass")], defaults).by_config
    assert config.label == "huggingface float32 inference cuda accuracy"


def test_an_empty_file_is_a_gap_and_alone_is_refused():
    empty = accuracy_csv("night", replace(ACCURACY, mode="inference").stem)
    accuracy_csv("night", a="pass")
    assert gaps_in(open_run([Path("night")])) == (f"{empty.resolve()} has no rows",)
    with pytest.raises(InputError, match="no results"):
        open_run([empty])


def test_our_run_is_read_from_its_journal_and_not_its_csvs():
    folder = stored(run(name="artifact/run", a="crashed"))
    accuracy_csv(folder / "inductor_log", a="pass")
    for path in (folder, folder.parent, folder / "results.jsonl"):
        assert statuses(open_run([path])) == {"a": "crashed"}


def test_pytest_benchmarks_are_named_by_node_id_and_timed_in_milliseconds():
    read = open_run([pytest_json("out.json", when="1970-01-01T00:01:00", test_a=0.25, test_b=0)])
    assert statuses(read) == {"bench.py::test_a": "pass", "bench.py::test_b": "fail_to_run"}
    assert (read.results[0].value("latency"), read.started) == (250, 60)


@pytest.mark.parametrize(("data", "samples"), [("[1, 2, 6]", (1000, 2000, 6000)), ('[1, 2, "cut"]', (3000,))])
def test_rounds_are_samples_only_when_all_are_there(data, samples):
    text = f'{{"benchmarks": [{{"name": "a", "stats": {{"mean": 3, "rounds": 3, "data": {data}}}}}]}}'
    assert open_run([written("out.json", text)]).results[0].metrics["latency"].samples == samples


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("out.json", "", "no benchmark ran"),
        ("out.json", '{"benchmarks": []}', "no results"),
        ("out.json", '{"benchmarks": [\n{,', "line 2"),
        ("out.json", '[{"metric": {"benchmark_values": [1]}}]', "v3"),
        ("out.json", '[{"name": "a", "unit": "s", "value": 1}]', "bigger is better"),
        ("data.js", "window.BENCHMARK_DATA = {}", "--history"),
        ("out.csv", "PK\3\4\0\0", "not a text file"),
    ],
)
def test_other_files_are_refused_with_a_reason(name, text, message):
    with pytest.raises(InputError, match=message):
        open_run([written(name, text)])


def test_pytest_benchmarks_beside_csvs_are_read_too_and_other_json_is_not():
    accuracy_csv("night", bert="pass")
    pytest_json("night/output.json", test_a=1.0)
    written("night/environment.json", '{"python": "3.11"}')
    assert {job.model for job in open_run([Path("night")]).plan.jobs} == {"bert", "bench.py::test_a"}


def test_an_empty_benchmark_file_beside_a_csv_is_not_passed_over():
    accuracy_csv("night", a="pass")
    written("night/benchmarks.json", "")
    with pytest.raises(InputError, match="no benchmark ran"):
        open_run([Path("night")])
