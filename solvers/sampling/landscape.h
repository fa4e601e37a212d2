#pragma once

#include "solvers/formula/evaluator.h"
#include "solvers/sampling/separation.h"

namespace rhoflow {

/// A formula's values at some points.
std::vector<double> values_at(const Evaluator &formula, const Columns &points);

/// A formula and its gradient, at many points at once.
class Slope {
public:
  Slope(const Formula &formula, unsigned dimension);
  void operator()(const Columns &points, std::vector<double> &values, Columns &gradients) const;
  /// For one point, counted in additions, with some work on each coordinate.
  double cost() const { return evaluator.cost() + 20.0 * dimension; }

private:
  unsigned dimension;
  Evaluator evaluator;
};

inline constexpr unsigned n_descent_steps = 250;

/// Moves each point to the lowest that Rprop (Riedmiller and Braun) meets from it, and returns the
/// values there. That method uses only the gradient's signs, so kinks and scales do not trouble it.
/// `steps` are the first along each variable; one of 0 holds the variable still.
std::vector<double> descend(const Slope &slope, const Box &domain, Point steps, Columns &points);

/// For each point, how far it may move along a variable until the energy has changed by 1.
std::vector<double> reach_along(unsigned axis, const Evaluator &energy, const Box &domain,
                                const Columns &points, double scale);

struct LowPoint {
  Point point;
  double energy;
};

/// Where descents end, the lowest first. They begin at `bases`, at their mirror images, at points
/// scattered up to thousands of times `scale` around them, and where the inner functions of the
/// energy are extreme. The last find the centres of wells, however narrow or far away.
/// `budget` counts additions.
std::vector<LowPoint> low_points(const Marginal &law, const Columns &bases, const Point &scale,
                                 double budget);

/// The lowest point that was found of a law, and the reach along each variable there.
struct Basin {
  /// `starts` are points in all variables, by coordinate, and `spread` is a first guess of scale.
  Basin(const Marginal &law, const Columns &starts, double spread);

  LowPoint bottom;
  Point width;
};

} // namespace rhoflow
