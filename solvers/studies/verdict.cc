#include "solvers/studies/verdict.h"

#include <algorithm>
#include <format>

namespace rhoflow {
namespace {

std::optional<std::string> missed_tolerance(const std::vector<Comparison> &rows,
                                            const std::optional<std::string> &shortfall) {
  const Estimate *worst = nullptr;
  for (const auto &[solver, particles] : rows)
    if (!solver.meets_tolerance() &&
        (!worst || solver.error / *solver.allowed > worst->error / *worst->allowed))
      worst = &solver;
  if (!worst)
    return shortfall ? std::optional("Tolerance missed: " + *shortfall + ".") : std::nullopt;
  return std::format("Tolerance missed: {} at t = {:g} has an error of {:.1e}, and {:.1e} is "
                     "allowed{}.",
                     worst->quantity, worst->time, worst->error, *worst->allowed,
                     shortfall ? "; " + *shortfall : "");
}

} // namespace

Verdict judge(const std::vector<Comparison> &rows, const std::optional<std::string> &shortfall) {
  const auto missed = missed_tolerance(rows, shortfall);
  const bool has_promise =
      std::ranges::any_of(rows, [](const Comparison &row) { return bool(row.solver.allowed); });
  Verdict verdict{!missed, missed.value_or(has_promise ? "Tolerance met." : "Done.")};
  if (std::ranges::none_of(rows, [](const Comparison &row) { return bool(row.particles); }))
    return verdict;

  const Comparison &worst = *std::ranges::max_element(rows, {}, &Comparison::discrepancy);
  if (!worst.disagrees())
    verdict.line +=
        std::format(" The particles agree, within {:.1f} times their error.", worst.discrepancy());
  else
    verdict = {false, std::format("{} The particles disagree: {} at t = {:g} differs by {:.1f} "
                                  "times their error.",
                                  verdict.line, worst.solver.quantity, worst.solver.time,
                                  worst.discrepancy())};
  return verdict;
}

} // namespace rhoflow
