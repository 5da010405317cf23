"""The benchmark runs and counts. No test judges its times."""

import subprocess
import sys

from e2e.cluster.tools import CHECKOUT
from e2e.harness.commands import tied
from e2e.harness.needs import not_applicable


def bench(*arguments):
    command = tied(sys.executable, "-m", "e2e.bench", *arguments)
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)


def table(report, title):
    """The rows under this title, each by the header's names."""
    lines = report.partition(f"{title}\n\n")[2].partition("\n\n")[0].splitlines()
    header, _, *rows = (line.strip("| ").split(" | ") for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_many_runs_keep_the_cap_and_only_dagrun_stores_anything():
    if sys.platform != "linux":
        not_applicable("the benchmark reads the use of CPU and memory from Linux's /proc")
    done = bench("--only=many", "--size=0.004", "--repeats=1")
    assert done.returncode == 0, done.stderr
    workload = "4 runs of 5 nodes under a cap of 2"
    [fairness] = table(done.stdout, f"Fairness of {workload}")
    assert (fairness["Admitted out of turn"], fairness["Most residents"]) == ("0", "2")
    profile = table(done.stdout, f"{workload}: CPU and writes a node")
    assert {row["Under"]: float(row["Writes: dagrun's objects"]) > 0 for row in profile} == {
        "dagrun": True,
        "floor": False,
    }


def test_a_file_that_is_no_graph_is_named_before_anything_starts(tmp_path):
    path = tmp_path / "graph.json"
    path.write_text('{"nodes": [{"name": "a", "dependsOn": ["b"]}]}')
    done = bench(str(path))
    assert (done.returncode, done.stderr) == (1, f"error: {path}: there is no node 'b'\n")
