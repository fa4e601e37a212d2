"""rhoflow at each case's own tolerance, beside peers whose resolution was tuned against the answer."""
import subprocess

from harness import ROOT, header, median, row, worst_error

# Case: repeats, and the ratios aimed at for the whole process and for the solve alone.
AIMS = {
    "double_well": (9, 5, 1), "lasso_2d": (9, 5, 1), "oblique_2d": (9, 5, 1), "lasso_3d": (7, 4, 2),
    "sine_bumps": (7, 3, 2), "sine_bumps_early": (1, 30, 50),
}

# Case: the tolerance that its expected values stand for, rhoflow's tolerances, the peer's resolutions.
LADDERS = {
    "lasso_2d": (1e-7, [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8], [(3, 8), (4, 12), (5, 14), (6, 18), (7, 20), (9, 28)]),
    "lasso_3d": (1e-6, [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7], [(2, 30), (3, 50), (4, 90), (5, 130), (6, 190)]),
    "sine_bumps": (1e-4, [1e-2, 3e-3, 1e-3, 3e-4, 1e-4], [(9,), (11,), (13,), (15,), (17,)]),
}


def table(bench):
    header("Case", "Process, s", "Peer", "Ratio (aim)", "Solve, s", "Peer", "Ratio (aim)", "Error / allowed", "Peer")
    for case, (repeats, whole_aim, solve_aim) in AIMS.items():
        bench.peer(case, *([4] if case.startswith("sine") else []))  # Fills its compile cache.
        ours, theirs = [], []
        for _ in range(repeats):
            ours += [bench.rhoflow(case) for _ in range(1 if repeats > 1 else 5)]
            theirs.append(bench.peer(case))
        cells = []
        for field, aim in (("seconds", whole_aim), ("solve", solve_aim)):
            own, peer = median(ours, field), median(theirs, field)
            cells += [own, peer, f"{peer / own:.3g} ({aim})"]
        errors = [worst_error(case, file) for file in (ours[0].folder / "results.csv", bench.scratch / "peer.csv")]
        row(f"`{case}`", *cells, *(f"{error:.2g}" for error in errors))


def work_precision(bench):
    """Draws docs/images/work-precision.svg."""
    script = ['set terminal svg size 1080,380 font "sans-serif,13" background "white"',
              'set output "work-precision.svg"', "set multiplot layout 1,3", "set logscale xy", 'set format y "10^{%L}"',
              'set xlabel "seconds"', 'set ylabel "largest error"', "set key below", 'set grid linetype 1 linecolor "#e6e6e6"']
    for case, (unit, tolerances, resolutions) in LADDERS.items():
        def points(name, attempts, results):
            script.append(f"${name} << END")
            for attempt in attempts:
                runs = [attempt() for _ in range(3)]
                script.append(f"{median(runs)} {median(runs, 'solve')} {unit * worst_error(case, results)}")
            script.append("END")

        points("ours", [lambda t=t: bench.rhoflow(case, f"Tolerance={t}") for t in tolerances], bench.scratch / "run/results.csv")
        for resolution in resolutions:
            bench.peer(case, *resolution)
        points("peer", [lambda r=r: bench.peer(case, *r) for r in resolutions], bench.scratch / "peer.csv")
        peer = "Numba" if case.startswith("sine") else "FEniCSx"
        script += [f'set title "{case}" noenhanced', "plot " + ", ".join(
            f'${data} using {column}:3 with linespoints linewidth 2 dashtype {column} pointtype {8 - column} pointsize 0.6 '
            f'linecolor "{colour}" title "{name}, {part}"'
            for column, part in ((1, "process"), (2, "solve"))
            for data, name, colour in (("ours", "rhoflow", "#0072b2"), ("peer", peer, "#d55e00")))]
    subprocess.run(["gnuplot"], input="\n".join(script + ["unset multiplot\n"]), text=True, cwd=ROOT / "docs/images", check=True)
    print("Drew docs/images/work-precision.svg")
