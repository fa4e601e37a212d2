#include "solvers/studies/findings.h"

#include "solvers/numerics/resource_limits.h"

#include <format>
#include <set>

namespace rhoflow {
namespace {

/// A result that is not a number, or whose error is none, is withheld and never written.
void withhold_undefined(Results &results) {
  const auto is_undefined = [](const Estimate &estimate) {
    return !std::isfinite(estimate.value) || !(estimate.error >= 0);
  };
  const auto first = std::ranges::find_if(results.estimates, is_undefined);
  if (first != results.estimates.end() && !results.shortfall)
    results.shortfall =
        std::format("{} at t = {:g} {}", first->quantity, first->time,
                    std::isfinite(first->value) ? "has no valid error estimate" : "is not finite");
  std::erase_if(results.estimates, is_undefined);
}

std::optional<std::string> missing_from(const Results &results, const Request &request) {
  std::set<double> times;
  std::set<std::pair<double, std::string_view>> present;
  for (const Estimate &estimate : results.estimates) {
    times.insert(estimate.time);
    present.emplace(estimate.time, estimate.quantity);
  }
  for (const double time : request.times) {
    if (!times.contains(time))
      return std::format("there is no result at t = {:g}", time);
    for (const std::string &quantity : request.quantities)
      if (time > 0 && std::isfinite(time) && !present.contains({time, quantity}))
        return std::format("{} at t = {:g} is missing", quantity, time);
  }
  return std::nullopt;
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
  const Request request = study.request();
  if (!findings.solved.shortfall)
    findings.solved.shortfall = missing_from(findings.solved, request);
  findings.rows = side_by_side(findings.solved, findings.sampled);
  findings.verdict = judge(findings.rows, findings.solved.shortfall, request.has_cross_check);
  for (const std::string &claim : study.unproven())
    findings.verdict.line += std::format(" Bounds could not show that {}.", claim);
  return findings;
}

} // namespace rhoflow
