#include "solvers/studies/findings.h"

#include "solvers/numerics/resource_limits.h"

#include <format>

namespace rhoflow {
namespace {

/// A result that is not a number is withheld, never written.
void withhold_undefined(Results &results) {
  const auto is_undefined = [](const Estimate &estimate) {
    return !std::isfinite(estimate.value) || std::isnan(estimate.error);
  };
  const auto first = std::ranges::find_if(results.estimates, is_undefined);
  if (first != results.estimates.end() && !results.shortfall)
    results.shortfall = std::format("{} at t = {:g} is not finite", first->quantity, first->time);
  std::erase_if(results.estimates, is_undefined);
}

} // namespace

Findings solve_and_check(const Study &study, Observer &observer) {
  Findings findings;
  add_within_limits(findings.solved.shortfall, [&] { findings.solved = study.solve(observer); });
  const auto unchecked = cut_short([&] { findings.sampled = study.cross_check(observer); });
  if (unchecked)
    observer.note(std::format("The cross-check was left out: {}.", *unchecked));
  withhold_undefined(findings.solved);
  withhold_undefined(findings.sampled);
  findings.rows = side_by_side(findings.solved, findings.sampled);
  findings.verdict = judge(findings.rows, findings.solved.shortfall);
  return findings;
}

} // namespace rhoflow
