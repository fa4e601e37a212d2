#!/usr/bin/env python3
"""Times rhoflow beside a hand-tuned FEniCSx solver, and gives every reference case's time and memory.

usage: fokker_planck.py build/rhoflow PYTHON
where PYTHON is an interpreter that has fenics-dolfinx and scipy.
"""
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PARAMETERS = HERE.parent.parent / "parameters"
COMPARED = ["double_well", "lasso_2d", "oblique_2d", "lasso_3d"]
REPEATS = 5


def timed(command):
    """Returns the seconds, the peak megabytes and the output of a command."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(map(str, command))} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, output


def run_rhoflow(program, case, scratch):
    folder = scratch / "run"
    command = [program, PARAMETERS / f"{case}.prm", "--output", folder, "--overwrite"]
    whole, megabytes, _ = timed(command + ["--set", "Particles/Count=0"])
    phases = re.findall(r"^  (?:meshing|solving) +(\S+)$", (folder / "log.txt").read_text(), re.M)
    return whole, sum(map(float, phases)), megabytes


def run_peer(python, case, scratch):
    whole, _, output = timed([python, HERE / "peers/dolfinx_fokker_planck.py", case, scratch / "peer.csv"])
    return whole, float(output.split()[-1])


def medians(runs):
    return [statistics.median(column) for column in zip(*runs)]


def main(program, python):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        start_up = statistics.median(timed([program, "--version"])[0] for _ in range(REPEATS))
        print(f"rhoflow starts in {start_up:.2f} s. Medians of {REPEATS} runs, in seconds:")
        print(f"{'case':14}{'process':>9}{'peer':>7}{'ratio':>7}{'solve':>9}{'peer':>7}{'ratio':>7}")
        for case in COMPARED:
            run_peer(python, case, scratch)  # Fills the peer's compile cache.
            whole, solve, _, peer_whole, peer_solve = medians(
                run_rhoflow(program, case, scratch) + run_peer(python, case, scratch) for _ in range(REPEATS))
            print(f"{case:14}{whole:9.2f}{peer_whole:7.2f}{peer_whole / whole:7.1f}"
                  f"{solve:9.3f}{peer_solve:7.3f}{peer_solve / solve:7.1f}")

        print(f"\n{'case':20}{'process':>9}{'solve':>9}{'MB':>7}")
        for path in sorted(PARAMETERS.glob("*.prm")):
            if "Problem = fokker-planck" in path.read_text():
                whole, solve, megabytes = run_rhoflow(program, path.stem, scratch)
                print(f"{path.stem:20}{whole:9.2f}{solve:9.3f}{megabytes:7.0f}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
