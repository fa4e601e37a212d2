#!/usr/bin/env python3
"""Times rhoflow beside a hand-tuned Numba solver, and its variances beside its own ensemble.

usage: mean_field.py build/rhoflow PYTHON
where PYTHON is an interpreter that has numba and scipy.
"""
import re
import sys
import tempfile
from pathlib import Path

from fokker_planck import HERE, PARAMETERS, medians, timed


def run_rhoflow(program, scratch, case, *settings):
    """Returns the whole process's seconds and megabytes, and the seconds of each phase."""
    folder = scratch / "run"
    command = [program, PARAMETERS / f"{case}.prm", "--output", folder, "--overwrite", "--quiet"]
    for setting in ("Particles/Count=0", *settings):
        command += ["--set", setting]
    whole, megabytes, _ = timed(command)
    phases = re.findall(r"^  (\S.*?) +([\d.]+)$", (folder / "log.txt").read_text(), re.M)
    return whole, megabytes, {name: float(seconds) for name, seconds in phases}


def beside_numba(program, python, scratch, case, repeats):
    def once():
        whole, _, phases = run_rhoflow(program, scratch, case)
        peer, _, output = timed([python, HERE / "peers/numba_liouville.py", case, scratch / "peer.csv"])
        return whole, phases["survey"] + phases["solving, with error estimates"], peer, float(output)

    whole, solve, peer, peer_solve = medians(once() for _ in range(repeats))
    print(f"{case:20}{whole:8.2f}{peer:8.2f}{peer / whole:7.1f}{solve:8.3f}{peer_solve:8.3f}{peer_solve / solve:7.1f}")
    return peer


def main(program, python):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        timed([python, HERE / "peers/numba_liouville.py", "sine_bumps", scratch / "peer.csv"])  # Compiles it.
        print(f"{'case':20}{'process':>8}{'peer':>8}{'ratio':>7}{'solve':>8}{'peer':>8}{'ratio':>7}")
        peer = beside_numba(program, python, scratch, "sine_bumps", 5)
        beside_numba(program, python, scratch, "sine_bumps_early", 1)

        print(f"\n{'case':20}{'process':>8}{'MB':>8}  times the peer's sine_bumps")
        runs = {}
        for case in ("tanh_3d", "noisy_bumps", "sine_bumps_variance", "tanh_3d_variance"):
            runs[case] = whole, megabytes, _ = run_rhoflow(program, scratch, case)
            print(f"{case:20}{whole:8.2f}{megabytes:8.0f}{whole / peer:7.1f}")

        # A standard error of 0.5% on a variance takes 2 / 0.005^2 networks, and as many SGD pairs.
        count, width, needed = 200, 2048, 80_000
        _, _, phases = run_rhoflow(program, scratch, "sine_bumps_variance", f"Particles/Count={count}", f"Particles/Width={width}")
        whole = runs["sine_bumps_variance"][0]
        ensemble = phases["cross-check"] * needed / count
        print(f"\nAn ensemble of width {width}, extrapolated from {count} networks to {needed}: "
              f"{ensemble:.0f} s, {ensemble / whole:.0f} times the whole process")
        probes = "; ".join(f"{k / 50 - 1:.2f}" for k in range(100))
        default = "Fluctuations/Tolerance=0.01"
        _, _, few = run_rhoflow(program, scratch, "sine_bumps_variance", default, "Output times=1, 5, 20")
        _, _, many = run_rhoflow(program, scratch, "sine_bumps_variance", default, "Output times=0.4:0.4:20",
                                 f"Observables/Probes={probes}")
        phase = "variances, with error estimates"
        print(f"Variances to 1% at 50 times and 100 probes: {many[phase]:.1f} s, {many[phase] / few[phase]:.1f} times those at 3 and 3")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
