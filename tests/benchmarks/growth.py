"""Each kind of size, as usual and ten times as large, on problems that no case or test has."""
import math
import random

from harness import header, row

PLANE = """set Problem = fokker-planck
set Output times = 0.3, 2, inf
set Tolerance = 1e-5
subsection Domain
  set Variables = p, q
end
subsection Dynamics
  set Potential = (p^2 + 0.5*q^2)/2 + 0.7*abs(p - 0.3) + relu(q + 0.4)
  set Temperature = 0.6
end
subsection Initial density
  set Formula = exp(-3*((p + 1)^2 + (q - 0.7)^2))
end
subsection Observables
  set Averages = size: p^2 + q^2
end
"""

NETWORK = """set Problem = mean-field
set Output times = 2, 10
set Tolerance = 1e-3
subsection Domain
  set Variables = w, b, c
end
subsection Network
  set Unit = tanh(w*x + b)
  set Inputs = x
  set Data file = rows.csv
  set Target column = f
end
subsection Initial density
  set Formula = exp(-w^2 - b^2 - 2*c^2)
end
subsection Observables
  set Probes = 0.3
end
"""

CHAINS = """set Problem = sampling
subsection Domain
  set Variables = p, q
end
subsection Dynamics
  set Potential = abs(p - q) + p^2/2 + abs(q)
end
subsection Initial density
  set Point = 1, 0
end
"""


def kinks(n):
    draw = random.Random(1)
    lines = (f"abs({math.cos(a):.4f}*p + {math.sin(a):.4f}*q + {draw.gauss(0, 0.8):.4f})"
             for a in (draw.uniform(0, math.pi) for _ in range(n)))
    return f"Dynamics/Potential=(p^2 + q^2)/2 + ({' + '.join(lines)})/{n}"


def table(bench):
    files = {}
    for name, text in (("plane", PLANE), ("network", NETWORK), ("chains", CHAINS)):
        files[name] = bench.scratch / f"{name}.prm"
        files[name].write_text(text)

    def rows(n):
        draw = random.Random(1)
        inputs = (draw.uniform(-2, 2) for _ in range(n))
        # Row by row, since a child's peak memory starts from its parent's.
        with open(bench.scratch / "rows.csv", "w") as file:
            file.write("x,f\n")
            file.writelines(f"{x:.6f},{math.cos(2 * x) + draw.gauss(0, 0.1):.6f}\n" for x in inputs)
        return []

    def probes(n, dimension):
        return "Observables/Probes=" + "; ".join(", ".join([f"{2 * k / n - 1:.5f}"] * dimension) for k in range(n))

    space = ["Domain/Variables=p, q, r", "Dynamics/Potential=(p^2 + q^2 + r^2)/2 + abs(p - 0.3)", "Output times=0.1",
             "Initial density/Formula=exp(-2*(p^2 + q^2 + r^2))", "Tolerance=1e-3", "Discretization/Degree=3"]
    sizes = [
        ("Fokker–Planck: unknowns in 2D", "plane", 50_000,
         lambda n: [f"Discretization/Cells={round(n**0.5 / 6)}", "Discretization/Degree=4"]),
        ("unknowns in 3D", "plane", 150_000, lambda n: space + [f"Discretization/Cells={round(n**(1 / 3) / 4)}"]),
        ("oblique interfaces", "plane", 2, lambda n: [kinks(n)]),
        ("probes", "plane", 100, lambda n: [probes(n, 2)]),
        ("output times", "plane", 20, lambda n: [f"Output times={2 / n}:{2 / n}:2"]),
        ("end time", "plane", 100, lambda n: [f"Output times=0.3, {n}"]),
        ("end time, with a force that uses t", "plane", 2, lambda n: [f"Output times={n}", "Dynamics/Force=sin(t); 0"]),
        ("paths", "plane", 10_000, lambda n: [f"Particles/Count={n}"]),
        ("Mean field: data rows", "network", 100_000, rows),
        ("probes", "network", 100, lambda n: rows(1000) + [probes(n, 1)]),
        ("output times", "network", 10, lambda n: [f"Output times={10 / n}:{10 / n}:10"]),
        ("end time", "network", 20, lambda n: [f"Output times={n}"]),
        ("networks", "network", 16, lambda n: [f"Particles/Count={n}", "Particles/Width=128"]),
        ("Sampling: chains", "chains", 200, lambda n: [f"Particles/Count={n}", "Particles/Steps=20000"]),
        ("steps", "chains", 100_000, lambda n: ["Particles/Count=32", f"Particles/Steps={n}"]),
    ]
    header("Size", "Usual", "Seconds", "MB", "At ten times: seconds", "MB", "Longest phase there")
    for name, problem, usual, settings in sizes:
        small, large = (bench.rhoflow(files[problem], *settings(n), allowed=(0, 3)) for n in (usual, 10 * usual))
        phases = {phase: seconds for phase, seconds in large.phases.items() if not phase.startswith("whole")}
        row(name, f"{usual:,}", small.seconds, round(small.megabytes), large.seconds, round(large.megabytes), max(phases, key=phases.get))
