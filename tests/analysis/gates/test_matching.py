from inductor_rig.analysis.gates.matching import counterpart
from inductor_rig.results.records import Config


def test_the_titles_of_two_series_tell_the_cpus_from_the_gpus():
    titled = {
        Config("", f"{kind} Benchmark Results", "", "", "", "performance"): {"a"} for kind in ("CPU", "GPU")
    }
    ours = (Config("s", "benchmarks", "", "", device, "performance") for device in ("cpu", "cuda"))
    assert [counterpart(each, {"a"}, titled).suite[:3] for each in ours] == ["CPU", "GPU"]
