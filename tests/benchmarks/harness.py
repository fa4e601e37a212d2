"""Runs rhoflow and the peers as whole processes, and reads what they leave."""
import csv
import os
import re
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SOLVING_PHASES = ("meshing", "solving", "survey", "solving, with error estimates")


@dataclass
class Run:
    seconds: float
    megabytes: float  # Of the largest process.
    output: str
    status: int
    phases: dict = None
    solve: float = None
    folder: Path = None


def timed(command, allowed=(0,)):
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in allowed:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{output}")
    return Run(seconds, usage.ru_maxrss / 1024, output, process.returncode)


def median(runs, field="seconds"):
    return statistics.median(getattr(run, field) for run in runs)


def worst_error(case, results):
    """The largest distance from the case's expected values, in units of what they allow."""
    found = {(row["quantity"], float(row["time"])): float(row["value"]) for row in csv.DictReader(open(results))}
    expected = csv.DictReader(open(ROOT / f"tests/cases/{case}.expected.csv"))
    return max(abs(found[row["quantity"], float(row["time"])] - float(row["value"])) / float(row["allowed"])
               for row in expected)


class Bench:
    def __init__(self, build, scratch):
        self.build, self.scratch = build, scratch

    def rhoflow(self, case, *settings, threads=None, launcher=(), particles=False, allowed=(0,)):
        folder = self.scratch / "run"
        file = case if isinstance(case, Path) else ROOT / f"parameters/{case}.prm"
        command = [*launcher, self.build / "rhoflow", file, "--output", folder, "--overwrite", "--quiet"]
        for setting in (() if particles else ("Particles/Count=0",)) + settings:
            command += ["--set", setting]
        run = timed(command + (["--threads", threads] if threads else []), allowed)
        phases = re.findall(r"^  (\S.*?) +([\d.]+)$", (folder / "log.txt").read_text().split("Seconds by phase")[1], re.M)
        run.phases = {name: float(seconds) for name, seconds in phases}
        run.solve = sum(run.phases.get(name, 0) for name in SOLVING_PHASES)
        run.folder = folder
        return run

    def peer(self, case, *resolution):
        script = "numba_liouville.py" if case.startswith("sine") else "dolfinx_fokker_planck.py"
        run = timed([sys.executable, HERE / "peers" / script, case, self.scratch / "peer.csv", *resolution])
        run.solve = float(run.output.split()[-1])
        return run


def row(*cells):
    """A line of a Markdown table."""
    print("| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True)


def header(*names):
    print()
    row(*names)
    print("|" + "---|" * len(names))
