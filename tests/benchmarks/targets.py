"""The limits on time and memory that rhoflow sets itself, beyond the table of peers."""
from harness import ROOT, header, median, row


def cases_of(kind):
    files = sorted((ROOT / "parameters").glob("*.prm"))
    return [file.stem for file in files if f"Problem = {kind}" in file.read_text()]


def other_targets(bench):
    bumps = median([bench.peer("sine_bumps") for _ in range(3)])
    lasso = median([bench.peer("lasso_3d") for _ in range(3)])
    header("Work", "Measured", "Aim")

    runs = {case: bench.rhoflow(case) for case in cases_of("fokker-planck")}
    slowest = max(runs, key=lambda case: runs[case].seconds)
    largest = max(runs, key=lambda case: runs[case].megabytes)
    row(f"The slowest Fokker–Planck file, `{slowest}`, over the peer's `lasso_3d`", runs[slowest].seconds / lasso, "at most 10")
    row(f"The largest, `{largest}`, in MB", round(runs[largest].megabytes), "under 2,000")
    for case in ("double_well", "lasso_2d"):
        controlled = median([bench.rhoflow(case, "Discretization/Scheme=interface control") for _ in range(3)])
        row(f"Interface control on `{case}`, over the conforming solver", controlled / runs[case].seconds, "at most 20")

    row("`noisy_bumps` over the peer's `sine_bumps`", bench.rhoflow("noisy_bumps").seconds / bumps, "at most 2")
    variances = bench.rhoflow("sine_bumps_variance")
    row("`sine_bumps_variance` over the same", variances.seconds / bumps, "at most 10")
    row("`tanh_3d`, in MB", round(bench.rhoflow("tanh_3d").megabytes), "under 1,000")
    row("`tanh_3d_variance`, in MB", round(bench.rhoflow("tanh_3d_variance").megabytes), "under 2,000")

    # A standard error of 0.5% on a variance takes 2 / 0.005^2 networks, and as many SGD pairs.
    count, needed = 100, 80_000
    ensemble = bench.rhoflow("sine_bumps_variance", f"Particles/Count={count}", "Particles/Width=2048", allowed=(0, 3))
    row(f"An ensemble of width 2,048 as accurate, extrapolated from {count} networks, over `sine_bumps_variance`",
        round(ensemble.phases["cross-check"] * needed / count / variances.seconds), "at least 100")

    probes = "; ".join(f"{k / 50 - 1:.2f}" for k in range(100))
    default = "Fluctuations/Tolerance=0.01"
    few = bench.rhoflow("sine_bumps_variance", default, "Output times=1, 5, 20")
    many = bench.rhoflow("sine_bumps_variance", default, "Output times=0.4:0.4:20", f"Observables/Probes={probes}")
    row("Variances to 1% at 50 times and 100 probes, over those at 3 and 3", many.seconds / few.seconds, "at most 30")


def cross_checks(bench):
    """What the default cross-check adds to each shipped problem that has no fluctuations."""
    header("Case", "Cross-check, s")
    for case in cases_of("fokker-planck") + cases_of("mean-field"):
        if "Fluctuations" not in (ROOT / f"parameters/{case}.prm").read_text():
            # The tolerance has no say in the particles' work, so a loose one saves waiting.
            run = bench.rhoflow(case, "Tolerance=1e-2", particles=True, allowed=(0, 3))
            row(f"`{case}`", run.phases["cross-check"])
