#include "solvers/sampling/starting_points.h"

#include "solvers/analysis/flaws.h"
#include "solvers/analysis/jumps.h"
#include "solvers/analysis/switches.h"
#include "solvers/problem/input_error.h"
#include "solvers/sampling/separation.h"

#include <format>
#include <numeric>
#include <ranges>

namespace rhoflow {
namespace {

constexpr std::size_t max_joint_variables = 3;

void collect_factors(const Formula &product, std::vector<Formula> &factors) {
  const auto parts = product.operands();
  if (product.operation() == Operation::multiply || product.operation() == Operation::divide) {
    collect_factors(parts[0], factors);
    if (product.operation() == Operation::divide)
      factors.push_back(1 / parts[1]);
    else
      collect_factors(parts[1], factors);
  } else if (product.operation() == Operation::exp) {
    for (const Formula &term : weighted_terms(parts[0]))
      factors.push_back(Formula::apply(Operation::exp, {term}));
  } else
    factors.push_back(product);
}

std::vector<LinkedGroup> independent_factors(const Formula &density, unsigned dimension) {
  if (dimension <= max_joint_variables)
    return {{{std::from_range, std::views::iota(0U, dimension)}, {density}}};
  std::vector<Formula> factors;
  collect_factors(density, factors);
  return linked_groups(factors, dimension);
}

/// All of a bounded side, else a stretch of this length as near to the origin as the walls allow.
Interval spread_out(Interval side, double length) {
  if (side.is_bounded())
    return side;
  const double centre = std::clamp(0.0, side.lower + length / 2, side.upper - length / 2);
  return {centre - length / 2, centre + length / 2};
}

/// 4, unless the units are so small that chains would start far too high up to ever come down.
double spread_of(const TypedPotential &target, double temperature) {
  const Tape potential(target.potential);
  std::vector<double> heights;
  Point corner(target.dimension());
  for (int k = 0; k < 100; ++k) {
    double &height = heights.emplace_back(-infinity);
    for (const double fraction : {0.1, 0.9}) {
      std::ranges::transform(target.domain, corner.begin(), [&](const Interval &side) {
        return spread_out(side, std::ldexp(4, -k)).at(fraction);
      });
      height = std::max(height, potential(corner) / temperature);
    }
    height = height == -infinity ? infinity : height;
  }
  const double least = std::ranges::min(heights);
  const auto is_low = [&](double height) { return height <= least + 100.0 * target.dimension(); };
  const bool is_too_high = heights[0] > least + 1e6 * target.dimension();
  return is_too_high ? std::ldexp(4, heights.begin() - std::ranges::find_if(heights, is_low)) : 4;
}

/// The domain, cut off at some distance from both the start and the origin.
Box box_near(const TypedPotential &target, const Point &start, double reach) {
  Box box = target.domain;
  for (unsigned axis = 0; axis < target.dimension(); ++axis)
    if (!box[axis].is_bounded())
      box[axis] = {std::max(box[axis].lower, std::min(start[axis], 0.0) - reach),
                   std::min(box[axis].upper, std::max(start[axis], 0.0) + reach)};
  return box;
}

void require_decay(const TypedPotential &target, double temperature, const Point &start) {
  const std::vector<unsigned> used = target.potential.variables();
  for (unsigned axis = 0; axis < target.dimension(); ++axis)
    if (!target.domain[axis].is_bounded() && !std::ranges::binary_search(used, axis))
      throw InputError(keys::potential,
                       std::format("the potential does not depend on {}, which has no walls, so "
                                   "there is no law to sample",
                                   target.variables[axis]));
  constexpr double far = 1e30;
  const Tape potential(target.potential);
  Point point(start.size());
  for (std::uint64_t ray = 0; ray < 32; ++ray) {
    RandomStream{}.normal(ray, point);
    bool is_far = false;
    for (unsigned axis = 0; axis < target.dimension(); ++axis) {
      const bool is_open = target.domain[axis].contains(point[axis] * infinity);
      point[axis] = is_open ? point[axis] * far : start[axis];
      is_far = is_far || is_open;
    }
    if (is_far && potential(point) - potential(start) < 0.9 * temperature * std::log(far))
      throw InputError(keys::potential, "exp(-potential / temperature) does not decay in every "
                                        "direction, so there is no law to sample");
  }
}

void require_no_jump(const TypedPotential &target, const Point &start, double spread) {
  std::vector<unsigned> all(target.dimension());
  std::ranges::iota(all, 0);
  for (const double reach : {0.25 * spread, 7.5 * spread}) {
    if (const Jump jump = find_jump(target.potential, box_near(target, start, reach), all);
        jump.exists == Truth::yes)
      throw InputError(keys::potential,
                       std::format("the potential jumps at ({:n:.4g}), which ula cannot feel; use "
                                   "mala or metropolis",
                                   jump.point));
  }
}

} // namespace

StartingPoints::StartingPoints(const TypedPotential &target, double temperature)
    : spread(spread_of(target, temperature)), target(target) {
  const auto *const density = std::get_if<Formula>(&target.start);
  if (!density)
    return;
  for (const LinkedGroup &part : independent_factors(*density, target.dimension())) {
    if (part.variables.size() > max_joint_variables)
      throw InputError(keys::initial_formula,
                       "to be drawn from, the formula must be a product of factors that link at "
                       "most three variables; give a Point instead, or leave both out");
    std::vector<Formula> renumbered(target.dimension());
    Box box;
    for (const unsigned variable : part.variables) {
      renumbered[variable] = Formula::variable(box.size());
      box.push_back(target.domain[variable]);
    }
    const Formula product = std::ranges::fold_left(part.formulas, Formula(1), std::multiplies());
    factors.push_back({part.variables, blaming(keys::initial_formula, [&] {
                         return DensitySampler(product.substitute(renumbered), box);
                       })});
  }
}

std::vector<double> StartingPoints::draw(RandomStream random, std::size_t n) const {
  std::vector<double> points(target.dimension() * n);
  random.uniform(0, points);
  const auto *const point = std::get_if<Point>(&target.start);
  for (unsigned axis = 0; axis < target.dimension(); ++axis)
    for (double &x : std::span(&points[axis * n], n))
      x = point ? (*point)[axis] : spread_out(target.domain[axis], spread).at(x);
  for (const Factor &factor : factors) {
    random.substream += 1ULL << 32;
    const Columns drawn = factor.sampler.draw(random, n);
    for (std::size_t k = 0; k < drawn.size(); ++k)
      std::ranges::copy(drawn[k], &points[factor.variables[k] * n]);
  }
  return points;
}

void require_samplable(const SamplingProblem &problem, const TypedPotential &target,
                       const StartingPoints &start) {
  const Point point = start.draw({}, 1);
  try {
    // A chain can live with a potential that rises to infinity.
    require_no_flaw(target.potential, box_near(target, point, start.spread), target.variables,
                    [](const Flaw &flaw) { return flaw.value != infinity; });
  } catch (const FormulaError &error) {
    throw InputError(keys::potential,
                     std::format("{}; give the domain walls that exclude it", error.what()));
  }
  require_decay(target, problem.temperature, point);
  if (std::ranges::count(problem.samplers, SamplingMethod::ula, &Sampler::method) > 0)
    require_no_jump(target, point, start.spread);
}

} // namespace rhoflow
