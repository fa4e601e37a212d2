"""Large problems on two threads and on two ranks, beside one."""
import re

from harness import header, row

LARGE = {
    "Fokker–Planck in 3D": ("lasso_3d", "Discretization/Cells=23", "Discretization/Degree=4", "Tolerance=1e-4"),
    "Fokker–Planck in 2D": ("lasso_2d", "Discretization/Cells=126", "Discretization/Degree=6", "Observables/Eigenvalues=0"),
    "DG in three variables": ("tanh_3d", "Output times=0.3", "Discretization/Cells=22", "Discretization/Degree=5"),
    "Characteristics": ("sine_bumps", "Tolerance=3e-5", "Discretization/Scheme=characteristics"),
    "Variances": ("tanh_3d_variance",),
    "Langevin paths": ("double_well", "Particles/Count=200000"),
    "Markov chains": ("langevin_double_well", "Particles/Count=1024", "Particles/Steps=50000",
                      "Particles/Burn in=10000", "Particles/Step size=4, 0.1, 0.05, 0.02"),
}


def threads(bench):
    header("Whole process", "One thread, s", "Two", "Ratio")
    for name, case in LARGE.items():
        one, two = (bench.rhoflow(*case, threads=n) for n in (1, 2))
        row(name, one.seconds, two.seconds, one.seconds / two.seconds)


def ranks(bench):
    header("Whole process", "One rank, s", "Two", "Ratio", "One rank, MB", "Each of two", "Share",
           "Reductions", "Messages", "Numbers sent")
    for name, case in list(LARGE.items())[:3]:
        one, two = (bench.rhoflow(*case, threads=1, launcher=["mpirun", "--allow-run-as-root", "-np", n]) for n in (1, 2))
        traffic = re.search(r"in (\d+) reductions .* most (\d+) messages with (\d+)", (two.folder / "log.txt").read_text())
        row(name, one.seconds, two.seconds, one.seconds / two.seconds, round(one.megabytes), round(two.megabytes),
            f"{two.megabytes / one.megabytes:.0%}", *traffic.groups())
