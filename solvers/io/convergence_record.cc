#include "solvers/io/convergence_record.h"

#include <algorithm>
#include <map>

namespace rhoflow {
namespace {

/// A curve that is unknown on one of the three finest levels would blank them for its quantity.
bool reaches_the_finest(const ErrorCurve &curve) {
  return std::all_of(curve.entries.end() - std::min<std::size_t>(3, curve.entries.size()),
                     curve.entries.end(),
                     [](const ErrorCurve::Entry &entry) { return std::isfinite(entry.error); });
}

} // namespace

bool is_doubtful(const ErrorCurve &curve, std::size_t level) {
  const double last = curve.entries.back().error;
  const bool has_floor = curve.entries.size() > 2 && last < 1e-2 * curve.entries.front().error &&
                         last > curve.entries.end()[-2].error;
  return !(curve.entries[level].error >
           std::max({curve.round_off, 2 * curve.uncertainty, has_floor ? 2 * last : 0}));
}

double ConvergenceRecord::order(const ErrorCurve &curve, std::size_t level) const {
  if (level == 0 ||
      !(std::min(curve.entries[level].error, curve.entries[level - 1].error) > curve.round_off))
    return std::nan("");
  return std::log(curve.entries[level - 1].error / curve.entries[level].error) /
         std::abs(std::log(levels[level].value / levels[level - 1].value));
}

double ConvergenceRecord::fitted_order(const ErrorCurve &curve, unsigned n_levels) const {
  double n = 0;
  double sum_x = 0;
  double sum_y = 0;
  double sum_xx = 0;
  double sum_xy = 0;
  for (std::size_t level = levels.size(); level-- > 0 && (n < n_levels || is_statistical);)
    if (!is_doubtful(curve, level)) {
      const double x = std::abs(std::log(levels[level].value / levels[0].value));
      const double y = -std::log(curve.entries[level].error);
      n += 1;
      sum_x += x;
      sum_y += y;
      sum_xx += x * x;
      sum_xy += x * y;
    }
  return n < 2 ? std::nan("") : (n * sum_xy - sum_x * sum_y) / (n * sum_xx - sum_x * sum_x);
}

std::vector<ErrorCurve> ConvergenceRecord::worst_over_time() const {
  std::vector<ErrorCurve> worst;
  std::map<std::string, std::size_t> places;
  for (const ErrorCurve &curve : curves) {
    const auto [place, is_new] = places.try_emplace(curve.quantity, worst.size());
    if (is_new)
      worst.push_back(curve);
    ErrorCurve &kept = worst[place->second];
    if (!reaches_the_finest(curve))
      continue;
    if (!reaches_the_finest(kept))
      kept = curve;
    kept.round_off = std::max(kept.round_off, curve.round_off);
    kept.uncertainty = std::max(kept.uncertainty, curve.uncertainty);
    for (std::size_t level = 0; level < levels.size(); ++level)
      if (const auto &entry = curve.entries[level];
          std::isnan(entry.error) || entry.error > kept.entries[level].error)
        kept.entries[level] = entry;
  }
  return worst;
}

} // namespace rhoflow
