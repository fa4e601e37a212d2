#include "solvers/fokker_planck/far_interest.h"

#include "solvers/analysis/bounds.h"
#include "solvers/analysis/completed_squares.h"
#include "solvers/fokker_planck/working_box.h"

#include <ranges>

namespace rhoflow::conforming {
namespace {

/// Nested regions, whose depths grow geometrically, each made when it is first needed.
class DepthLadder {
public:
  /// Rung 0 is the bulk. With a tolerance of 1e-6, the lowest is about 1 e-fold deep, and the
  /// highest is where doubles end.
  static constexpr int lowest = -14;
  static constexpr int highest = 15;

  DepthLadder(const Box &bulk, double bulk_depth, const RegionAtDepth &region)
      : bulk(bulk), bulk_depth(bulk_depth), region(region), boxes{{0, bulk}} {}

  double depth(int rung) const { return bulk_depth * std::pow(1.25, rung); }

  /// Holds all rungs. Each factor of 2 costs a sheet of cells.
  Box widest() const {
    const double widths = std::array{1e12, 100.0, 3.0}[bulk.size() - 1];
    Box box = bulk;
    for (Interval &side : box)
      side = {side.at(-widths), side.at(1 + widths)};
    return box;
  }

  const Box &box(int rung) {
    if (const auto known = boxes.find(rung); known != boxes.end())
      return known->second;
    Box found = region(depth(rung));
    if (rung > 0)
      include_box(found, bulk);
    for (auto &&[side, most] : std::views::zip(found, widest()))
      side = {std::max(side.lower, most.lower), std::min(side.upper, most.upper)};
    return boxes[rung] = std::move(found);
  }

private:
  const Box &bulk;
  double bulk_depth;
  const RegionAtDepth &region;
  std::map<int, Box> boxes;
};

/// The logarithm of a bound on a quantity's integrand, but for the density, in a box.
using LogSize = std::function<double(const Box &)>;

constexpr std::array both_ends{&Interval::lower, &Interval::upper};

/// The part of `box` beyond one side of `inner`.
Box slab_beyond(const Box &inner, Box box, unsigned axis, double Interval::*end) {
  const double outer = box[axis].*end;
  box[axis] = {outer, outer};
  box[axis].include(inner[axis].*end);
  return box;
}

/// The same size, but outside `inner` only.
LogSize outside(const Box &inner, const LogSize &log_size) {
  return [&inner, &log_size](const Box &box) {
    double greatest = -infinity;
    for (unsigned d = 0; d < box.size(); ++d)
      for (const auto end : both_ends)
        if (!inner[d].contains(box[d].*end))
          greatest = std::max(greatest, log_size(slab_beyond(inner, box, d, end)));
    return greatest;
  };
}

/// Between two rungs, a quantity has no more than its size within the outer one times the
/// probability of passing the inner one.
Box box_for(const LogSize &log_size, DepthLadder &ladder, double log_tolerance, Rarity rarity) {
  double log_scale = 0;
  const auto matters = [&](double size, int rung) {
    return size - ladder.depth(rung) > log_scale + log_tolerance;
  };
  double greatest = log_size(ladder.widest());
  const auto is_negligible = [&] {
    log_scale = std::min(greatest, 0.0) + (rarity == Rarity::relative ? std::log(rarest_share) : 0);
    return !matters(greatest, 0);
  };
  if (is_negligible())
    return ladder.box(0);
  greatest = log_size(ladder.box(DepthLadder::highest));
  if (is_negligible())
    return ladder.box(0);
  const auto log_part = [&](int rung) { return log_size(ladder.box(rung)) - ladder.depth(rung); };
  for (int rung = DepthLadder::lowest; rung < 0; rung += 4)
    log_scale = std::max(log_scale, log_part(rung));
  const double log_bulk_scale = std::max(log_scale, 0.0);

  int needed = 0;
  for (int rung = 0; rung < DepthLadder::highest && matters(greatest, rung); ++rung) {
    // From a place that dwarfs the bulk, the solver finds its own way, perhaps to infinity.
    if (log_part(rung) > log_bulk_scale - 4 * log_tolerance)
      break;
    log_scale = std::max(log_scale, log_part(rung));
    needed = matters(log_size(ladder.box(rung + 1)), rung) ? rung + 1 : needed;
  }

  // Sides on which the quantity is small go back.
  Box box = ladder.box(needed);
  for (unsigned d = 0; d < box.size() && needed > 0; ++d)
    for (const auto end : both_ends)
      if (!matters(log_size(slab_beyond(ladder.box(DepthLadder::lowest), box, d, end)), 0))
        box[d].*end = ladder.box(0)[d].*end;
  return box;
}

} // namespace

Box box_of_interest(const Model &model, const Triad &axes, const Box &bulk, double bulk_depth,
                    Rarity rarity, const RegionAtDepth &region) {
  DepthLadder ladder(bulk, bulk_depth, region);
  const double log_tolerance = std::log(std::max(model.problem.tolerance.value, least_tolerance));
  Box box = bulk;
  for (const Average &average : model.problem.observables.averages) {
    const Tape tape(with_completed_squares(along_axes(average.formula, axes, model.dim)));
    const LogSize whole = [&](const Box &part) {
      return std::log(magnitude(bounds(tape, part)).upper);
    };
    // Bounds say nothing across a pole, which the mesh has to see to.
    const bool has_pole = whole(bulk) == infinity;
    const LogSize log_size = has_pole ? outside(bulk, whole) : whole;
    if (!has_pole || log_size(ladder.box(1)) < infinity)
      include_box(box, box_for(log_size, ladder, log_tolerance, rarity));
  }
  for (const Point &probe : rarity == Rarity::relative ? std::span(model.problem.observables.probes)
                                                       : std::span<const Point>()) {
    const Vec place = axes.project(Vec(probe));
    const auto log_size = [&](const Box &part) {
      for (unsigned d = 0; d < model.dim; ++d)
        if (!part[d].contains(place[d]) && !model.periodic[d])
          return -infinity;
      return 0.0;
    };
    include_box(box, box_for(log_size, ladder, log_tolerance, rarity));
  }
  return box;
}

} // namespace rhoflow::conforming
