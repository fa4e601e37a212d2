#include "solvers/studies/verdict.h"

#include "solvers/formula/phrases.h"

#include <algorithm>
#include <cmath>
#include <format>

namespace rhoflow {
namespace {

/// Why the solver's results cannot be trusted, if there is a reason.
std::optional<std::string> fault_of(const std::vector<Comparison> &rows,
                                    const std::optional<std::string> &shortfall) {
  const std::string cause = shortfall ? "; " + *shortfall : "";
  const Estimate *worst = nullptr;
  for (const auto &[solver, particles] : rows) {
    if (!std::isfinite(solver.value + solver.error) || solver.error < 0)
      return shortfall.value_or(
          std::format("{} at t = {:g} has no error bar", solver.quantity, solver.time));
    if (!solver.meets_tolerance() &&
        (!worst || solver.error / *solver.allowed > worst->error / *worst->allowed))
      worst = &solver;
  }
  if (worst)
    return std::format("{} at t = {:g} has an error of {:.1e}, and {:.1e} is allowed{}",
                       worst->quantity, worst->time, worst->error, *worst->allowed, cause);
  return rows.empty() ? shortfall.value_or("there are no results") : shortfall;
}

/// For particles that disagree with nothing.
std::string agreement_text(const std::vector<Comparison> &rows) {
  using enum Comparison::Check;
  const auto count = [&](Comparison::Check check) {
    return std::ranges::count(rows, check, &Comparison::check);
  };
  std::vector<std::string> unchecked;
  for (const auto &[check, words] : {std::pair{skipped, "skipped"},
                                     {too_wide, "too small for their error"},
                                     {by_construction, "true by construction"}})
    if (count(check) > 0)
      unchecked.push_back(std::format("{} {}", count(check), words));
  const std::string rest =
      unchecked.empty() ? "" : std::format(" Not checked: {}.", joined(unchecked, ", "));
  const std::string all = std::format("{} result{}", rows.size(), rows.size() == 1 ? "" : "s");
  if (count(made) == 0)
    return std::format("The particles checked 0 of {}.{}", all, rest);
  double worst = 0;
  for (const Comparison &row : rows)
    worst = std::max(worst, row.check() == made ? row.discrepancy() : 0);
  return std::format("The particles agree on the {} of {} that they checked, within {:.1f} times "
                     "their error.{}",
                     count(made), all, worst, rest);
}

} // namespace

Verdict judge(const std::vector<Comparison> &rows, const std::optional<std::string> &shortfall,
              bool has_cross_check) {
  const auto fault = fault_of(rows, shortfall);
  const bool has_promise = rows.empty() || std::ranges::any_of(rows, [](const Comparison &row) {
                             return bool(row.solver.allowed);
                           });
  Verdict verdict{!fault, has_promise ? "Tolerance met." : "Done."};
  if (fault)
    verdict.line =
        std::format("{}: {}.", has_promise ? "Tolerance missed" : "Not to be trusted", *fault);
  const bool has_particles =
      std::ranges::any_of(rows, [](const Comparison &row) { return bool(row.particles); });
  if (rows.empty() || !(has_cross_check || has_particles))
    return verdict;

  const Comparison &worst = *std::ranges::max_element(rows, {}, &Comparison::discrepancy);
  if (!worst.disagrees())
    return {verdict.trusted, verdict.line + ' ' + agreement_text(rows)};
  return {false,
          std::format("{} The particles disagree: {} at t = {:g} differs by {:.1f} times "
                      "their error.",
                      verdict.line, worst.solver.quantity, worst.solver.time, worst.discrepancy())};
}

} // namespace rhoflow
