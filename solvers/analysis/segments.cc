#include "solvers/analysis/segments.h"

namespace rhoflow {

Segment Segment::across(const Box &box, std::span<const unsigned> moving, std::mt19937_64 &random) {
  std::uniform_real_distribution<double> uniform;
  Segment segment{{}, std::vector<double>(box.size())};
  for (const Interval &side : box)
    segment.start.push_back(side.at(uniform(random)));
  // Exact diagonals would meet in the centre, where formulas tend to be special.
  const auto inset = [&] { return moving.size() > 1 ? 0.02 * uniform(random) : 0; };
  for (const unsigned axis : moving) {
    const std::array ends{box[axis].at(inset()), box[axis].at(1 - inset())};
    const unsigned first = moving.size() > 1 ? random() % 2 : 0;
    segment.start[axis] = ends[first];
    segment.direction[axis] = ends[1 - first] - ends[first];
  }
  return segment;
}

std::vector<double> Segment::at(double s) const {
  std::vector<double> point(start);
  for (std::size_t i = 0; i < point.size(); ++i)
    point[i] += s * direction[i];
  return point;
}

Formula Segment::restrict(const Formula &formula) const {
  std::vector<Formula> coordinates(start.size());
  for (const unsigned i : formula.variables())
    coordinates[i] = start[i] + Formula::variable(0) * direction[i];
  return formula.substitute(coordinates);
}

} // namespace rhoflow
