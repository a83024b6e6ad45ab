"""The examples with which each `--help` opens: the words that follow the task's name."""

OF_THE_PROGRAM = (
    "accuracy",
    "accuracy --suite my_models.py --set torch.version=2.13.0,2.14.1",
    "fuzz --budget 5m",
    "explain",
)

BY_TASK = {
    "accuracy": (
        "--suite huggingface --models BertForMaskedLM --dtypes float32",
        "--suite my_models.py --python .venv/bin/python",
        "--suite timm_models --list-jobs",
    ),
    "perf": ("--suite my_models.py", "--history nights --alert-threshold 110%"),
    "nightly": ("--stack xpu --baseline reports/expected --explain",),
    "resume": ("--run reports/tuesday",),
    "repro": ("--run reports/tuesday --models BertForMaskedLM --repeat 3", "--run tuesday.zip"),
    "kernels": ("--test-only", "--plan tritonbench --models softmax"),
    "bench": ("--suite benchmarks --history nights --alert-threshold 200%",),
    "replay": (
        "--corpus corpus --set triton.commit=main",
        "--corpus corpus --targets sm_90,gfx942",
    ),
    "pr": (
        "--patch fix.patch",
        "--base-stack today --stack candidate",
        "--component triton --base-ref main --head-ref pull/1234/head",
    ),
    "explain": ("--run reports/tuesday", "--run reports/tuesday --base reports/monday"),
    "bisect": (
        "--good reports/monday --bad reports/tuesday",
        "--component torch --good 2.13.0 --bad 2.14.1 --repo ~/pytorch --models T5Small",
        "--component triton --good v3.4.0 --bad main --reproducer repro.py",
    ),
    "unit-tests": ("--suite tests --skip-list skips.txt", "--suite opinfo -k softmax"),
    "fuzz": ("--budget 5m", "--programs 1000 --seed 7 --baseline reports/expected"),
    "summary": ("--run reports/tuesday", "--run inductor_log --to report"),
    "workbook": ("--run reports/tuesday --to inductor_log",),
    "publish": ("--format archive --to s3://results/nightly", "--format bundle --to tuesday.zip"),
    "gate": ("--run reports/tuesday --baseline reports/expected", "--min-pass 99%"),
    "accept": ("--run reports/tuesday --reason 'oneDNN 3.9' --expires 30d",),
    "compare": ("--base reports/monday --head reports/tuesday",),
    "trend": ("--history nights --metric compile_time",),
    "dashboard": ("--history nights --to site",),
    "env": ("--stack cuda --set torch.version=2.14.1", "--run reports/tuesday"),
    "build-triton": ("--commit v3.4.0",),
    "build-torch": ("--stack xpu --commit v2.13.0",),
    "build-ipex": ("--stack xpu-2023",),
    "stacks": ("--json",),
    "clean": ("--older-than 30 --dry-run", "--keep 3", "--max-size 20GB", "--runs reports --keep 10"),
    "doctor": ("--compile",),
    "scheduler": ("--cluster tls://head:8786 --tls certs",),
    "worker": ("--cluster tls://head:8786 --tls certs --host node1",),
}
