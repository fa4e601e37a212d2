#include "solvers/analysis/wells.h"

#include "solvers/analysis/completed_squares.h"
#include "solvers/analysis/overflow.h"
#include "solvers/formula/evaluator.h"

#include <algorithm>
#include <ranges>

namespace rhoflow {
namespace {

/// The search halves boxes in u = asinh((x - centre) / width), so far ones cost no more than near
/// ones. It ends a billion widths out.
constexpr double last_u = 21.4;
/// Nodes at the corners of a box over which the height changes by no more than this see its mass.
constexpr double tame_rise = 4;

/// -height, in the form on which bounds are tightest, and then the slopes of the height.
Tape exponent_and_slopes(const Formula &height, unsigned dim) {
  const Formula factor = with_completed_squares(Formula::apply(Operation::exp, {-height}));
  const Formula exponent =
      factor.operation() == Operation::exp ? factor.operands().front() : -height;
  std::vector formulas{exponent};
  for (unsigned d = 0; d < dim; ++d)
    formulas.push_back(-exponent.derivative(d));
  return Tape(formulas);
}

class WellSearch {
public:
  WellSearch(const Formula &height, const Box &domain, const Box &seed, double depth)
      : value(height), tape(exponent_and_slopes(height, domain.size())), domain(domain), seed(seed),
        depth(depth), axes(height.variables()) {
    for (const auto &[side, near] : std::views::zip(domain, seed))
      whole.push_back({std::max(std::asinh((side.lower - near.centre()) / near.width()), -last_u),
                       std::min(std::asinh((side.upper - near.centre()) / near.width()), last_u)});
  }

  /// `work` counts interval operations.
  Wells run(double work, bool skips_seed) {
    const auto max_boxes = static_cast<std::size_t>(std::max(work / tape.steps.size(), 300.0));
    const Truth falls_forever = search(whole, axes, max_boxes, [&](const Box &part) {
      const bool is_in_seed = std::ranges::all_of(
          axes, [&](unsigned d) { return magnitude(part[d]).upper <= std::asinh(0.5); });
      return skips_seed && is_in_seed ? Examination{Truth::no} : examine(part);
    });
    std::ranges::sort(found, {}, &Well::depth);
    const double heaviest = found.empty() ? 0 : found.front().depth;
    for (Well &well : found)
      well.depth = well.depth > heaviest ? well.depth - heaviest : 0;
    std::erase_if(found, [&](const Well &well) { return well.depth > depth; });
    return {std::move(found), falls_forever != Truth::unknown};
  }

private:
  Tape value;
  Tape tape;
  const Box &domain;
  const Box &seed;
  double depth;
  std::vector<unsigned> axes;
  Box whole; ///< In u.
  double least = infinity;
  std::vector<Well> found;

  double position(unsigned d, double u) const {
    return std::clamp(seed[d].centre() + seed[d].width() * std::sinh(u), domain[d].lower,
                      domain[d].upper);
  }

  Examination examine(const Box &part) {
    Box place;
    std::vector<double> middle;
    double log_volume = 0;
    double excess_volume = 0;
    for (unsigned d = 0; d < part.size(); ++d) {
      place.push_back({position(d, part[d].lower), position(d, part[d].upper)});
      middle.push_back(position(d, part[d].centre()));
      log_volume += std::log(place[d].width() / seed[d].width());
      excess_volume += std::max(0.0, std::log(place[d].width() / seed[d].width()));
    }
    const std::vector<Interval> ranges = step_bounds(tape, place);
    Interval range{-ranges[tape.results[0]].upper, -ranges[tape.results[0]].lower};
    if (range.lower - excess_volume > least + depth)
      return {Truth::no};
    const double level = value(middle);
    // A pole inside the seed is hit by chance only.
    const bool is_bottomless = level == -infinity && std::ranges::any_of(axes, [&](unsigned d) {
                                 return !seed[d].contains(middle[d]);
                               });
    least = std::isfinite(level) ? std::min(least, level) : least;

    double change = 0; // From the middle, by the mean value theorem.
    for (const unsigned d : axes) {
      const Interval slope = ranges[tape.results[1 + d]];
      if (!is_bottomless && ((slope.lower > 0 && part[d].lower > whole[d].lower) ||
                             (slope.upper < 0 && part[d].upper < whole[d].upper)))
        return {Truth::no};
      change +=
          magnitude(slope).upper * std::max(place[d].upper - middle[d], middle[d] - place[d].lower);
    }
    if (std::isfinite(level + change))
      range = {std::max(range.lower, level - change), std::min(range.upper, level + change)};

    const bool is_narrow =
        std::ranges::all_of(axes, [&](unsigned d) { return part[d].width() < 0.25; });
    const bool is_at_end = std::ranges::any_of(
        part, [](const Interval &side) { return magnitude(side).upper >= last_u; });
    if (is_bottomless || (is_at_end && is_narrow && level == least)) {
      found.emplace_back(std::move(place), -infinity, true);
      return {Truth::yes};
    }
    // Bounds say nothing where a formula overflows or is undefined, and no mass lies there.
    if (range.lower - excess_volume > least + depth || (is_narrow && !(level < overflow_size)))
      return {Truth::no};
    if (!(range.width() <= tame_rise))
      return {Truth::unknown, -range.lower};
    found.emplace_back(std::move(place), level - log_volume, is_at_end);
    return {Truth::no};
  }
};

/// The height on equally spaced points of a box. Infinite where it has no value.
class HeightLattice {
public:
  HeightLattice(const Evaluator &evaluator, const Box &box)
      : box(box), n(std::array{1025U, 41U, 21U}[box.size() - 1]) {
    const auto size = static_cast<std::size_t>(std::pow(n, box.size()));
    points.assign(box.size(), std::vector<double>(size));
    for (std::size_t d = 0, stride = 1; d < box.size(); ++d, stride *= n)
      for (std::size_t first = 0, k = 0; first < size; first += stride, k = k + 1 < n ? k + 1 : 0)
        std::fill_n(&points[d][first], stride, box[d].lower + spacing(d) * static_cast<double>(k));
    heights = evaluator(std::vector<Argument>(points.begin(), points.end()), size);
    for (double &height : heights)
      height = std::isfinite(height) ? height : infinity;
  }

  double least() const { return std::ranges::min(heights); }

  /// Reaches most of the way to the next points.
  Box hull_below(double level) const {
    Box low(box.size(), Interval::empty());
    for (std::size_t i = 0; i < heights.size(); ++i)
      for (unsigned d = 0; d < box.size() && heights[i] <= level; ++d)
        low[d].include(points[d][i]);
    for (unsigned d = 0; d < box.size(); ++d)
      low[d] = {low[d].lower - 0.7 * spacing(d), low[d].upper + 0.7 * spacing(d)};
    return low;
  }

private:
  Box box;
  unsigned n;
  std::vector<std::vector<double>> points;
  std::vector<double> heights;

  double spacing(unsigned axis) const { return box[axis].width() / (n - 1); }
};

} // namespace

Wells find_wells(const Formula &height, const Box &domain, const Box &seed, double depth) {
  constexpr double work = 1e6; // A few hundredths of a second.
  return WellSearch(height, domain, seed, depth).run(work, false);
}

Wells find_outer_wells(const Formula &height, const Box &domain, const Box &seed, double depth) {
  constexpr double work = 2e7; // About a second.
  return WellSearch(height, domain, seed, depth).run(work, true);
}

std::optional<Box> basin_around(const Formula &height, const Box &domain, Box seed,
                                std::span<const double> known, double depth) {
  constexpr int max_doublings = 48;
  const Evaluator evaluator(height);
  double least = Tape(height)(known);
  least = std::isfinite(least) ? least : infinity;
  for (int round = 0; round < max_doublings; ++round) {
    const HeightLattice lattice(evaluator, seed);
    least = std::min(least, lattice.least());
    Box low = lattice.hull_below(least + depth);
    bool has_grown = false;
    for (auto &&[side, reached, walls] : std::views::zip(seed, low, domain)) {
      reached = {std::max(reached.lower, walls.lower), std::min(reached.upper, walls.upper)};
      const double width = side.width();
      const double added = width * (round < 3 ? 0.4 : 1);
      if (reached.lower < side.lower)
        side.lower = std::max(side.lower - added, walls.lower);
      if (reached.upper > side.upper)
        side.upper = std::min(side.upper + added, walls.upper);
      has_grown = has_grown || side.width() > width;
    }
    if (!has_grown)
      return low[0].width() > 0 ? low : seed;
  }
  return std::nullopt;
}

} // namespace rhoflow
