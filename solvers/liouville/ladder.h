#pragma once

#include "solvers/liouville/survey.h"
#include "solvers/problem/frame.h"
#include "solvers/problem/observer.h"
#include "solvers/problem/results.h"

namespace rhoflow {

/// The reported quantities with their error estimates, and the solve that pictures are made from.
struct Approximation {
  Trajectory trajectory;
  std::vector<Vector> errors; ///< Beside `trajectory.values`.
  std::string description;
  Resolution resolution = {};
  bool has_narrow_features = false; ///< In the start or an average.

  /// The largest error, in units of what is allowed.
  double excess() const { return largest_share(errors); }

  double largest_share(const std::vector<Vector> &amounts) const {
    double largest = 0;
    for (std::size_t i = 0; i < amounts.size(); ++i) {
      const Vector shares = amounts[i].cwiseQuotient(trajectory.allowed[i]);
      largest = std::max(largest, shares.hasNaN() ? infinity : shares.maxCoeff());
    }
    return largest;
  }
};

/// The size of the difference between two solves. One quantity's can vanish by chance, so none but
/// the mass is taken to be much smaller, for its tolerance, than the largest at that time. An
/// average that is out of reach does not spoil the others.
inline Vector pooled_difference(const Vector &a, const Vector &b, const Vector &allowed,
                                Index n_averages) {
  Vector difference = (a - b).cwiseAbs();
  const Index n = difference.size() - 1;
  Vector shares = difference.cwiseQuotient(allowed);
  shares.segment(2, n_averages) = shares.segment(2, n_averages).cwiseMin(1);
  difference.tail(n) = difference.tail(n).cwiseMax(0.3 * shares.maxCoeff() * allowed.tail(n));
  return difference;
}

/// The errors from a rule for the inputs that could not be made fine enough.
inline Vector input_rule_error(const Trajectory &solve, std::size_t time, Tolerance tolerance) {
  Vector errors = solve.modes->rule->unresolved / tolerance.value * solve.allowed[time];
  errors[0] = 0;
  return errors;
}

/// One scheme's sequence of ever finer solves. Work is modelled, not timed, so that the same input
/// always takes the same path; its unit is about a nanosecond of one core.
class Ladder {
public:
  /// For one `climb`.
  static constexpr double max_work = 2e11;

  virtual ~Ladder() = default;

  virtual void climb(Observer &observer) = 0;
  /// The work of the next `climb`; infinite if nothing can be refined further.
  virtual double next_work() const = 0;
  /// A hopeful guess of the work still needed to meet the tolerance.
  virtual double remaining_work() const = 0;
  /// The density of the last solve at frame number `frame`, if the scheme has it as a function.
  virtual std::optional<Vector> density(std::size_t /*frame*/, const UniformGrid & /*grid*/) const {
    return std::nullopt;
  }

  /// Shows the observer those densities in full.
  virtual void show_densities(Observer & /*observer*/) const {}

  bool is_done() const { return result && result->excess() <= 1; }

  std::optional<Approximation> result;
  std::optional<std::string>
      cut; ///< Why a limit on time or memory has ended the climb, if one has.
};

std::unique_ptr<Ladder> characteristics_ladder(const Survey &survey);
/// `witness` is a rough solve by characteristics. If `resolved_only`, the ladder ends once the mesh
/// turns out not to resolve the density.
std::unique_ptr<Ladder> dg_ladder(const Survey &survey, Approximation witness, bool resolved_only);

} // namespace rhoflow
