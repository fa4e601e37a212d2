#include "solvers/studies/converge.h"

#include "solvers/formula/phrases.h"
#include "solvers/io/convergence_tables.h"
#include "solvers/io/values.h"
#include "solvers/numerics/team.h"
#include "solvers/studies/exact_solution.h"
#include "solvers/studies/study.h"

#include <format>
#include <ranges>

namespace rhoflow {
namespace {

using Measured = ConvergencePlan::Measured;

/// The share of the tolerance that the solvers allow to what is not refined.
constexpr double tolerance_noise = 0.03;

/// A sampler in up to three variables reports the exact law's averages, and its distance to it.
std::optional<Measurement> exact_law_of(const Measurement &run) {
  Measurement law;
  for (const Estimate &estimate : run.estimates) {
    const std::string &name = estimate.quantity;
    // With several samplers, names end in the sampler's number.
    auto exact = std::ranges::find(run.estimates, "exact_" + name, &Estimate::quantity);
    if (exact == run.estimates.end())
      exact = std::ranges::find(run.estimates, "exact_" + name.substr(0, name.rfind('_')),
                                &Estimate::quantity);
    if (name.starts_with("wasserstein"))
      law.estimates.push_back({name, estimate.time});
    else if (exact != run.estimates.end())
      law.estimates.push_back({name, estimate.time, exact->value, exact->error});
  }
  return law.estimates.empty() ? std::nullopt : std::optional(law);
}

class ConvergenceStudy {
public:
  ConvergenceStudy(const ParameterFile &file, const Study &study, const RunOptions &options,
                   Observer &screen)
      : kind(study.kind()), plan(plan_convergence(file, kind)), exact(file, kind),
        held(with(file, plan.held)), recorder(file, kind, {"converge"}, options, screen),
        lines(study.describe()) {
    std::vector<double> values(plan.levels.size());
    std::ranges::transform(plan.levels, values.begin(), &ConvergencePlan::Level::value);
    lines.emplace_back(
        "Refined",
        std::format("{} = {:n:.9g}{}", plan.parameter, values,
                    plan.n_seeds > 1 ? std::format(", with {} seeds each", plan.n_seeds) : ""));
    if (!plan.held.empty())
      lines.emplace_back("Held", joined(plan.held, "; "));
  }

  Outcome run() {
    return recorder.carry_out([&] { return run_levels(); });
  }

private:
  Outcome run_levels() {
    recorder.describe(std::move(lines));
    run_level(plan.levels.front());
    continue_below_stable_step();
    for (const ConvergencePlan::Level &level : std::span(plan.levels).subspan(1)) {
      if (recorder.was_cut_short())
        break;
      if (next_would_be_slow()) {
        recorder.note(
            "The finer levels would take long; list them in Convergence/Values to run them.");
        break;
      }
      run_level(level);
    }
    if (record.levels.empty() && !recorder.was_cut_short())
      throw InputError(std::format("no run succeeded. {}", failures.front()));
    if (record.levels.empty()) {
      recorder.write("convergence.csv", convergence_csv(record));
      return recorder.finish({{}, "", {false, failures.front()}}, {}, {});
    }
    add_curves(reference());
    const auto tables = convergence_tables(record);
    recorder.write("convergence.csv", convergence_csv(record));
    recorder.write("convergence.tex", convergence_latex(tables));
    return recorder.finish({{}, tables_text(tables), judge_orders()}, tables,
                           convergence_plots(record));
  }

  Kinds kind;
  ConvergencePlan plan;
  ExactSolution exact;
  ParameterFile held;
  Recorder recorder;
  Description lines;
  ConvergenceRecord record{plan.parameter, plan.measured != Measured::solver};
  std::vector<Measurement> runs; ///< Seed by seed, for each level of the record.
  Assignments finer_changes;
  std::vector<std::string> failures;

  ParameterFile seeded(const Assignments &changes, unsigned offset) const {
    return with(with(held, changes),
                {assignment(keys::seed, std::to_string(Values(held).particles().seed + offset))});
  }

  /// Stability may keep the steps far shorter than the first bound, which then bounds nothing.
  void continue_below_stable_step() {
    if (plan.has_given_values || record.levels.empty() ||
        record.levels[0].value > 0.75 * plan.levels[0].value)
      return;
    // A power of two divides the output times as evenly as the first bound does.
    const double step =
        plan.levels[0].value /
        std::exp2(std::round(std::log2(plan.levels[0].value / record.levels[0].value)));
    plan.levels =
        plan_convergence(with(held, {assignment(keys::time_step, decimal(step))}), kind).levels;
    recorder.note(
        std::format("The scheme's own steps are at most {:.3g}, so the study goes on from there.",
                    record.levels[0].value));
  }

  /// Its finer run would take several times as long again.
  bool next_would_be_slow() const {
    if (plan.has_given_values || record.levels.size() < 3)
      return false;
    const double last = record.levels.back().seconds;
    const double next = last * std::clamp(last / record.levels.end()[-2].seconds, 2.0, 8.0);
    return Team::current().max(next * plan.n_seeds) > (record.is_statistical ? 12 : 4);
  }

  /// A level counts only if all its seeds give results.
  void run_level(const ConvergencePlan::Level &level) {
    const std::string name = std::format("With {} = {:.9g}", plan.parameter, level.value);
    std::vector<Measurement> own;
    double seconds = 0;
    for (unsigned seed = 0; seed < plan.n_seeds; ++seed) {
      const Measurement &run =
          own.emplace_back(measure(seeded(level.changes, seed), {plan.measured, true}, recorder));
      if (run.failure)
        return recorder.note(
            failures.emplace_back(std::format("{} the run failed: {}", name, *run.failure)));
      seconds += run.seconds;
    }
    const Resolution &resolution = own[0].resolution;
    // A step that is only an upper bound may not have been reached.
    const double value =
        plan.parameter == "time step" && plan.shares_error && resolution.time_step > 0
            ? resolution.time_step
            : level.value;
    recorder.announce(std::format("{}: {:.3f} s", name, seconds));
    if (!record.levels.empty() && std::abs(value / record.levels.back().value - 1) < 1e-6)
      return;
    record.levels.push_back({value, resolution.n_unknowns, seconds / plan.n_seeds});
    finer_changes = level.finer;
    runs.append_range(own | std::views::as_rvalue);
  }

  /// The finer run, or what is known to be better. If there is neither, the finest level stands in.
  Measurement reference() {
    const bool is_sampler = plan.measured == Measured::sampler;
    std::optional<Measurement> finer = is_sampler ? exact_law_of(runs.back()) : std::nullopt;
    std::string against = "the exact law";
    if (!finer) {
      finer = measure(
          seeded(finer_changes, plan.measured == Measured::solver ? 0 : plan.n_seeds),
          {is_sampler ? Measured::sampler : Measured::solver, exact.has_density(), runs}, recorder);
      against = std::format("{} ({:.3f} s)",
                            finer_changes.empty()
                                ? "the solver"
                                : std::format("a finer run, with {}", joined(finer_changes, "; ")),
                            finer->seconds);
    }
    if (finer->failure) {
      recorder.note(failures.emplace_back("The finer run failed: " + *finer->failure));
      finer = runs.back();
      finer->densities.resize(exact.has_density() ? finer->densities.size() : 0);
      against = "the finest level";
    }
    const auto notes = exact.correct(*finer, runs);
    recorder.note(std::format("Errors are measured against {}{}.",
                              exact.has_density() || exact.has_values()
                                  ? "the exact solution where it gives them, and otherwise "
                                  : "",
                              against));
    for (const std::string &line : notes)
      recorder.note(line);
    return std::move(*finer);
  }

  void add_norm_curves(const Measurement &finer) {
    for (std::size_t norm = 0; norm < density_norm_names.size(); ++norm)
      for (const DensitySample &sample : runs.back().densities) {
        const double size =
            distance_between(sample, std::vector<double>(sample.values.size()))[norm];
        ErrorCurve curve{density_norm_names[norm], sample.time};
        curve.round_off = 1e-13 * size;
        curve.uncertainty = plan.shares_error ? 0 : tolerance_noise * plan.tolerance * size;
        curve.entries.resize(record.levels.size());
        for (const auto &[run, time, norms] : finer.distances)
          if (time == sample.time)
            curve.entries[run / plan.n_seeds].error = norms[norm];
        record.curves.push_back(std::move(curve));
      }
  }

  /// Over the seeds, values are means, and errors and their estimates are root mean squares.
  void add_curves(const Measurement &finer) {
    add_norm_curves(finer);
    std::map<std::pair<std::string, double>, std::vector<std::vector<Estimate>>> found;
    for (std::size_t run = 0; run < runs.size(); ++run)
      for (const Estimate &estimate : runs[run].estimates)
        found.try_emplace({estimate.quantity, estimate.time}, record.levels.size())
            .first->second[run / plan.n_seeds]
            .push_back(estimate);
    for (const Estimate &best : finer.estimates) {
      const auto levels = found.find({best.quantity, best.time});
      if (levels == found.end())
        continue;
      const double scale = best.allowed ? *best.allowed / plan.tolerance : std::abs(best.value);
      ErrorCurve curve{
          best.quantity, best.time, best.value, 1e-13 * scale,
          plan.shares_error ? 0 : std::max(best.error, tolerance_noise * plan.tolerance * scale)};
      for (const std::vector<Estimate> &seeds : levels->second) {
        ErrorCurve::Entry entry{0, 0, 0};
        for (const Estimate &one : seeds)
          entry = {entry.value + one.value, std::hypot(entry.error, one.value - best.value),
                   std::hypot(entry.estimate, one.error)};
        const double n = seeds.size();
        curve.entries.push_back(
            {entry.value / n, entry.error / std::sqrt(n), entry.estimate / std::sqrt(n)});
      }
      // A bias shows only above the sampler's noise.
      if (plan.parameter == "step size")
        curve.uncertainty = std::hypot(curve.uncertainty, curve.entries.back().estimate);
      record.curves.push_back(std::move(curve));
    }
  }

  Verdict judge_orders() const {
    std::optional<double> of_density;
    std::vector<double> orders;
    for (const ErrorCurve &curve : record.worst_over_time())
      if (std::isnan(record.fitted_order(curve)))
        continue;
      else if (curve.quantity == density_norm_names[0])
        of_density = record.fitted_order(curve, 2);
      else if (std::ranges::count(density_norm_names, curve.quantity) == 0)
        orders.push_back(record.fitted_order(curve));
    std::ranges::sort(orders);
    const double typical =
        orders.empty() ? 0 : (orders[orders.size() / 2] + orders[(orders.size() - 1) / 2]) / 2;
    std::vector<std::string> parts;
    if (of_density)
      parts.push_back(std::format("{:.2f} in the L2 norm of the density", *of_density));
    if (!orders.empty())
      parts.push_back(std::format("typically {:.2f} in the results", typical));
    Verdict verdict{failures.empty(), std::format("Observed order {}.", joined(parts, ", and "))};
    if (parts.empty())
      verdict.line = "No order can be seen, as the errors are no larger than round-off or the "
                     "reference's own.";
    else if (of_density.value_or(typical) < 0.1)
      verdict = {false, verdict.line + " The errors do not fall."};
    if (!failures.empty())
      verdict.line += ' ' + first_line(failures.front());
    return verdict;
  }
};

} // namespace

Outcome converge(const ParameterFile &file, const RunOptions &options, Observer &screen) {
  ConvergenceStudy study(file, *read_study(file), options, screen);
  return study.run();
}

} // namespace rhoflow
