#!/usr/bin/env python3
"""Times rhoflow, and prints the tables of docs/performance.md.

usage: PYTHON tests/benchmarks/run.py BUILD [PART...]

PYTHON must have fenics-dolfinx, numba and scipy, which the peers need. With no PART, all run:
peers, targets, kernels, sampling, threads, ranks, cross-check, growth, work-precision.
"""
import subprocess
import sys
import tempfile
from pathlib import Path

import beside_peers
import growth
import parallel
import targets
from harness import HERE, Bench


def kernels(bench):
    for name in ("dg_stage", "machine_share"):
        subprocess.run([bench.build / f"tests/benchmark_{name}"], check=True)


def sampling(bench):
    subprocess.run([sys.executable, HERE / "sampling.py", bench.build / "tests/benchmark_sampling"], check=True)


PARTS = {
    "peers": beside_peers.table,
    "targets": targets.other_targets,
    "kernels": kernels,
    "sampling": sampling,
    "threads": parallel.threads,
    "ranks": parallel.ranks,
    "cross-check": targets.cross_checks,
    "growth": growth.table,
    "work-precision": beside_peers.work_precision,
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PARTS):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[2:] or PARTS:
            print(f"\n## {name}", flush=True)
            PARTS[name](Bench(Path(sys.argv[1]).resolve(), Path(scratch)))
