#include "solvers/fokker_planck/blind_spots.h"

#include "solvers/analysis/layers.h"
#include "solvers/analysis/switches.h"

namespace rhoflow::conforming {

BlindSpots::BlindSpots(const Formula &formula, unsigned dim, double time)
    : dim(dim), time(time), whole(formula) {
  for (const Formula &term : terms_of(formula)) {
    terms.push_back({term, Tape(term), {}});
    for (const Switch &one : switching_functions(term))
      terms.back().switches.emplace_back(one.level_set());
  }
}

Vec BlindSpots::between(std::span<const std::optional<Vec>> points, unsigned n) const {
  const auto value = [&](const Tape &tape, const Vec &x) {
    std::array<double, 4> point{x[0], x[1], x[2]};
    point[dim] = time;
    return tape(point);
  };
  Box hull(dim, Interval::empty());
  for (const std::optional<Vec> &point : points)
    for (unsigned d = 0; d < dim && point; ++d)
      hull[d].include((*point)[d]);
  if (!hull[0].is_bounded())
    return {};
  hull.push_back({time, time});
  std::vector<double> spacing;
  for (const Interval &side : hull)
    spacing.push_back(side.width() / n);

  Vec shares;
  for (const Term &term : terms) {
    const auto border = std::ranges::find_if(term.switches, [&](const Tape &level_set) {
      const Interval range = bounds(level_set, hull);
      return range.lower < 0 && range.upper > 0;
    });
    const Layers layers =
        border == term.switches.end() ? find_layers({&term.formula, 1}, hull, spacing) : Layers();
    if (border == term.switches.end() && layers.found.empty() && layers.is_complete)
      continue;
    Interval seen = Interval::empty();
    for (const std::optional<Vec> &point : points)
      if (point)
        seen.include(value(term.tape, *point));
    // If the points show most of the swing, the error of their rule shows too.
    if (bounds(term.tape, hull).width() <= 2 * seen.width())
      continue;
    const Tape guide = border != term.switches.end()
                           ? *border
                           : (layers.found.empty() ? term.tape : Tape(layers.found[0].argument));
    for (unsigned d = 0, stride = 1; d < dim; ++d, stride *= n)
      for (std::size_t i = 0; i < points.size(); ++i)
        if (i / stride % n + 1 < n && points[i] && points[i + stride])
          shares[d] +=
              std::abs(value(guide, *points[i + stride]) - value(guide, *points[i])) + 1e-300;
  }
  const double total = shares[0] + shares[1] + shares[2];
  if (!(total > 0))
    return {};
  return std::min(bounds(whole, hull).width(), 1e100) *
         Vec(shares[0] / total, shares[1] / total, shares[2] / total);
}

} // namespace rhoflow::conforming
