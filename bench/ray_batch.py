"""Run a scripted batch on a two-node Ray cluster, kill a worker and later a node, and check every task's result.

    python bench/ray_batch.py [--tasks 200]

It needs Linux and bubblewrap: the cluster runs in namespaces where loopback is the only network.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.chat_server import ChatServer

from assay.testing import call

ISOLATED = ["bwrap", "--dev-bind", "/", "/", "--proc", "/proc", "--unshare-net", "--unshare-pid", "--die-with-parent"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        print(json.dumps(run(args.tasks, args.inside)))
        return 0
    # Ray's socket paths must be short, and a test's temp folder may not be.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as home:
        # Even with usage statistics off, Ray asks the cloud metadata addresses where it runs, unless this file exists.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Despite its name, on every system this makes Ray use loopback, and not find its address through 8.8.8.8.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_memory_monitor_refresh_ms": "0",
        }
        command = [*ISOLATED, sys.executable, __file__, "--tasks", str(args.tasks), "--inside", home]
        return subprocess.run(command, env=environment).returncode


class Scenario:
    """Plays the model. Faults strike while a request is open, so that they hit work in progress."""

    def __init__(self, cluster, tasks):
        self.cluster, self.nodes = cluster, cluster.list_all_nodes()
        self.faults = [(tasks // 3, self.kill_worker), (2 * tasks // 3, self.kill_node)]
        self.starts, self.busy_nodes, self.lock = Counter(), set(), threading.Lock()

    def reply(self, body):
        if body["messages"][-1]["role"] == "tool":
            return "Done."
        number = re.search(r"Write (\d+)", json.dumps(body["messages"]))[1]
        with self.lock:
            self.starts[number] += 1
            busy = [self.busy_workers(node) if node in self.cluster.list_all_nodes() else [] for node in self.nodes]
            self.busy_nodes |= {index for index, workers in enumerate(busy) if workers}
            if self.faults and len(self.starts) >= self.faults[0][0] and busy[1]:
                self.faults.pop(0)[1](busy[1])
        return call("write_file", path="answer.txt", content=f"{number}\n")

    def busy_workers(self, node):
        import psutil  # Ray brings its own.

        raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
        busy = []
        for worker in raylet.children():
            try:
                if "ray::run_isolated" in "".join(worker.cmdline()):
                    busy.append(worker)
            except psutil.NoSuchProcess:
                pass
        return busy

    def kill_worker(self, workers):
        workers[0].kill()

    def kill_node(self, workers):
        self.cluster.remove_node(self.nodes[1], allow_graceful=False)


def run(count, home):
    from ray.cluster_utils import Cluster

    (home / "repo").mkdir()
    (home / "repo" / "answer.txt").write_text("")
    lines = [{"id": f"t{n}", "task": f"Write {n}.", "check": f"grep -qx {n} answer.txt"} for n in range(count)]
    (home / "tasks.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    cluster = Cluster()
    try:
        # Ray would ask the metadata service about any TPU that it found.
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "resources": {"TPU": 0}, "include_dashboard": False}
        quick_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        cluster.add_node(**node, no_monitor=True, _system_config=quick_notice)
        cluster.add_node(**node)
        scenario = Scenario(cluster, count)
        with ChatServer(scenario.reply, forever=True) as server:
            started = time.monotonic()
            command = [
                sys.executable,
                "-m",
                "assay",
                "batch",
                "../tasks.jsonl",
                "--ray",
                cluster.address,
                *server.flags,
            ]
            done = subprocess.run(command, cwd=home / "repo", capture_output=True, text=True)
            seconds = time.monotonic() - started
    finally:
        cluster.shutdown()  # It ends the processes that it started, by id.

    assert done.returncode == 0, done.stdout + done.stderr
    assert not scenario.faults, "a fault never struck"
    results = [json.loads(line) for line in (home / "tasks.results" / "results.jsonl").read_text().splitlines()]
    assert Counter(result["id"] for result in results) == Counter(line["id"] for line in lines)
    for result in results:
        assert f"+{result['id'][1:]}\n" in (home / "tasks.results" / result["patch"]).read_text()
    return {
        "results": len(results),
        "verified": sum(result["verdict"] == "verified" for result in results),
        "nodes_used": len(scenario.busy_nodes),
        "started_again": sum(scenario.starts.values()) - count,
        "seconds": round(seconds, 1),
    }


if __name__ == "__main__":
    sys.exit(main())
