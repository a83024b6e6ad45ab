from pathlib import Path

from inductor_rig.workflows.export import export
from support.reported import judged, result


def test_the_variants_of_one_run_do_not_replace_each_others_rows():
    results = [result("Bert", "fail_accuracy", variant="export"), result("Bert", variant="max_autotune")]
    export(judged(Path("run"), results), Path("log"))

    tables = {path.name.split("_")[1]: path.read_text() for path in Path("log").rglob("*.csv")}
    assert {name: "fail_accuracy" in text for name, text in tables.items()} == {"export": True, "max": False}
