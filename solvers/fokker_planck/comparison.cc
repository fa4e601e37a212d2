#include "solvers/fokker_planck/comparison.h"

#include <boost/math/tools/roots.hpp>

#include <format>

namespace rhoflow::conforming {
namespace {

/// Near r^λ, the error of an integral falls like degree^(-4 λ). The worst corner, the tip of a
/// slit with one absorbing side, has λ = 1/4. This leaves room for a density that is unbounded.
constexpr double least_order = 0.5;
/// What falls faster than this power of the degree is taken to fall exponentially.
constexpr double highest_order = 10;
/// Roache's factor of safety on an error that is extrapolated with an observed order.
constexpr double extrapolation_safety = 1.25;
/// The most by which time steps err beyond their plan, in an average that lives in a tail.
constexpr double tail_slack = 10;

double resolution_of(const Solution &solution) {
  return solution.level->space->basis->degree + 0.5;
}

/// The order at which errors in these three degrees have differences in the observed ratio.
double observed_order(const DegreeSequence &solutions, std::size_t k) {
  const double earlier = solutions.rough->readings[k].value - solutions.coarse.readings[k].value;
  const double later = solutions.coarse.readings[k].value - solutions.fine.readings[k].value;
  const double step = resolution_of(solutions.coarse) / resolution_of(*solutions.rough);
  const auto misfit = [&](double order) {
    return std::abs(earlier) * (1 - solutions.gain_at(order)) -
           std::abs(later) * (std::pow(step, order) - 1);
  };
  if (!(misfit(least_order) > 0))
    return least_order;
  if (misfit(highest_order) >= 0)
    return highest_order;
  return boost::math::tools::bisect(misfit, least_order, highest_order,
                                    boost::math::tools::eps_tolerance<double>(8))
      .first;
}

/// For each reading, the fine solution's error over its difference from the coarse one.
std::vector<double> error_factors(const DegreeSequence &solutions) {
  const auto &[rough, coarse, fine] = solutions;
  const Level &level = *fine.level;
  const double gain =
      std::sqrt(std::min(0.64, fine.assessment.total_excess() / coarse.assessment.total_excess()));
  const double least =
      std::max(gain / (1 - gain),
               level.has_unfitted_interfaces ? 3 : (level.model.potential_has_roots ? 2.5 : 1));
  std::vector factors(fine.readings.size(), least);
  if (!solutions.may_converge_slowly())
    return factors;
  // The rough solution's other errors may hide how slowly a corner converges.
  const double fastest = level.model.problem.mesh ? corner_order : highest_order;
  for (std::size_t k = 0; k < factors.size(); ++k) {
    const double left =
        solutions.gain_at(rough ? std::min(observed_order(solutions, k), fastest) : least_order);
    factors[k] = std::max(least, extrapolation_safety * left / (1 - left));
  }
  return factors;
}

} // namespace

Tolerance aim_of(const Model &model) {
  return {std::max(model.problem.tolerance.value, least_tolerance)};
}

double DegreeSequence::gain_at(double order) const {
  return std::pow(resolution_of(coarse) / resolution_of(fine), order);
}

double DegreeSequence::singular_share() const {
  const auto size = [](const Vec &excess) { return excess[0] + excess[1] + excess[2]; };
  const double gain = gain_at(highest_order);
  double singular = 0;
  for (std::size_t c = 0; c < fine.assessment.excess.size(); ++c)
    if (const double left = size(fine.assessment.excess[c]);
        left > gain * size(coarse.assessment.excess[c]))
      singular += left;
  return fine.level->space->team->sum(singular) / fine.assessment.total_excess();
}

bool DegreeSequence::may_converge_slowly() const {
  // The indicator underrates a singularity, whose error spreads over the whole domain.
  constexpr double telling_share = 0.02;
  // Below degree 4, nothing converges fast yet.
  return coarse.level->space->basis->degree >= 4 &&
         (fine.level->model.problem.mesh || singular_share() > telling_share);
}

Comparison compare(const DegreeSequence &solutions, const Omissions &omitted) {
  const Model &model = solutions.fine.level->model;
  const bool reports_coarse = model.problem.discretization.degree.has_value();
  const Solution &reported = reports_coarse ? solutions.coarse : solutions.fine;
  const Level &level = *reported.level;
  const Tolerance aim = aim_of(model);
  Comparison comparison;

  std::vector<double> shares = error_factors(solutions);
  // Two degrees may agree on one quantity by chance, but hardly on all.
  std::map<double, double> worst_at;
  for (std::size_t k = 0; k < shares.size(); ++k) {
    const Reading &reading = reported.readings[k];
    if (omitted.contains({reading.quantity, reading.time}))
      continue;
    const double gap =
        std::abs(solutions.fine.readings[k].value - solutions.coarse.readings[k].value);
    const double difference = gap == 0 ? 0 : gap / reading.allowed(aim);
    shares[k] = difference * (reports_coarse ? 1 + shares[k] : shares[k]);
    comparison.worst_difference = std::max(comparison.worst_difference, difference);
    worst_at[reading.time] = std::max(worst_at[reading.time], shares[k]);
  }
  // Leverage only brings the errors of time steps in a tail down to those of an ordinary worth.
  const double in_time = level.planned_accuracy * std::min(level.importance.leverage, tail_slack);
  const double shared = reported.assessment.total_leak() + in_time / aim.value;
  const double by_chance = level.has_unfitted_interfaces ? 0.5 : 0.1;

  for (std::size_t k = 0; k < shares.size(); ++k) {
    const Reading &reading = reported.readings[k];
    if (omitted.contains({reading.quantity, reading.time}))
      continue;
    const bool is_conserved = reading.quantity == "mass" && model.is_closed();
    // A late time is a long multiple of a rounded period.
    const double phase = reading.time < infinity
                             ? 1e-15 * reading.time / model.problem.period.value_or(infinity)
                             : 0;
    const double share =
        is_conserved ? (std::abs(reading.value - 1) + 1e-15) / aim.value + (shared > 1 ? shared : 0)
                     : std::max(shares[k], by_chance * worst_at[reading.time]) + shared +
                           sum_of(reading.leak(aim)) +
                           (phase + reported.iteration_error(reading.time)) / aim.value;
    comparison.results.estimates.push_back({reading.quantity, reading.time, reading.value,
                                            share * reading.allowed(aim),
                                            reading.allowed(model.problem.tolerance)});
    if (!(share <= comparison.worst)) {
      comparison.worst = std::isnan(share) ? infinity : share;
      comparison.worst_name = reading.name();
    }
  }
  if (const double negative = reported.assessment.worst_negative_mass / aim.value; negative > 1) {
    comparison.results.shortfall = std::format("the negative mass is {:.1e}", negative * aim.value);
    if (negative > comparison.worst)
      std::tie(comparison.worst, comparison.worst_name) = std::pair(negative, "negative mass");
  }
  return comparison;
}

} // namespace rhoflow::conforming
