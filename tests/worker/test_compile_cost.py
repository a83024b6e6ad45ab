import subprocess
import sys

from inductor_rig.worker.compile_cost import descendant_seconds

BURN = "import time\nwhile time.process_time() < 0.2: pass\n"


def test_ended_children_and_the_children_of_a_running_pool_both_count_once():
    # As Inductor's pool does, this has run a compiler of its own, and stays.
    pool = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {BURN!r}])\n"
    pool += f"{BURN}print(flush=True)\ninput()"
    start = descendant_seconds()
    subprocess.run([sys.executable, "-c", BURN], check=True)
    with subprocess.Popen(
        [sys.executable, "-c", pool], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as running:
        running.stdout.readline()
        during = descendant_seconds() - start
        running.communicate(b"\n")
    after = descendant_seconds() - start
    assert 0.53 <= during <= after + 0.03 < during + 0.19
