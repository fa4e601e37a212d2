#include "solvers/fokker_planck/mesh_jump.h"

#include <ranges>

namespace rhoflow::conforming {
namespace {

/// The ends of the cells of a line, in increasing order.
std::vector<double> cell_ends(const Space &space) {
  std::vector<double> ends{space.mesh.map(space.mesh.cells.front(), {0, 0, 0}).position[0]};
  for (const Cell &cell : space.mesh.cells)
    ends.push_back(space.mesh.map(cell, {1, 0, 0}).position[0]);
  return ends;
}

/// Calls `visit(x, mass)` for the points of a rule that integrates the density times any polynomial
/// of the elements' degree over `range`.
template <class Visit>
void for_each_mass(const Space &space, std::span<const double> ends,
                   std::span<const double> density, Interval range, const Visit &visit) {
  const LobattoBasis &rule = lobatto_basis(space.basis->degree + 1);
  const std::size_t first = std::ranges::upper_bound(ends, range.lower) - ends.begin();
  for (std::size_t c = first - (first > 0 ? 1 : 0); c < space.n_cells() && ends[c] < range.upper;
       ++c) {
    const Interval part{std::max(ends[c], range.lower), std::min(ends[c + 1], range.upper)};
    std::vector<double> places;
    places.reserve(rule.nodes.size());
    for (const double node : rule.nodes)
      places.push_back((part.at(node) - ends[c]) / (ends[c + 1] - ends[c]));
    const auto values = transform(std::array{space.basis->values_at(places)},
                                  density.subspan(c * space.n_local, space.n_local));
    for (unsigned q = 0; q < rule.size(); ++q)
      visit(part.at(rule.nodes[q]), part.width() * rule.weights[q] * values[q]);
  }
}

} // namespace

double least_jump(const Level &level) {
  // Far above what a smooth path covers within the margins of a switch.
  const std::vector<double> &points = level.space->points[0];
  return 1e-10 * (points.back() - points.front());
}

double distance_moved(const Level &level, double before, double after) {
  double distance = 0;
  if (level.motion)
    for (const auto [from, to] :
         std::views::zip(level.motion->anchors(before), level.motion->anchors(after)))
      distance = std::max(distance, std::abs(to - from));
  return distance;
}

MeshJump jump_mesh(const Level &level, double before, double after, Vector &masses) {
  if (!level.motion || distance_moved(level, before, after) <= least_jump(level))
    return {};
  const auto from = level.motion->anchors(before);
  const auto to = level.motion->anchors(after);
  const Generator old(level, before, Form::conservative);
  const Space &space = *old.space;
  const auto density = old.density_at_points(old.state_with(masses));
  const auto old_ends = cell_ends(space);
  masses.head(space.n_nodes).setZero();

  MeshJump jump{true, to.size() > 1 && !level.model.is_closed() &&
                          to.back() - to.front() <= least_jump(level)};
  std::vector<double> ends;
  if (jump.have_walls_met) {
    const double gap = from.back() - from.front();
    ends = {std::lerp(from.front(), to.front(), gap / (gap + to.front() - to.back()))};
  } else
    ends = cell_ends(*level.space_at(after));
  for (std::size_t c = 0; c + 1 < ends.size(); ++c)
    for_each_mass(space, old_ends, density, {ends[c], ends[c + 1]}, [&](double x, double mass) {
      const auto shapes = shape_values(space, {(x - ends[c]) / (ends[c + 1] - ends[c]), 0, 0});
      for (unsigned i = 0; i < space.n_local; ++i)
        masses[space.node_of[c * space.n_local + i]] += mass * shapes[i];
    });

  const std::array walls{space.mesh.cells.front().walls[0], space.mesh.cells.back().walls[1]};
  for (const unsigned side : {0, 1}) {
    double passed = 0;
    for_each_mass(space, old_ends, density,
                  side == 0 ? Interval{-infinity, ends.front()} : Interval{ends.back(), infinity},
                  [&](double, double mass) { passed += mass; });
    auto exit = level.model.exit_of(walls[side]);
    if (!exit && jump.have_walls_met)
      exit = level.model.exit_of(walls[1 - side]);
    const unsigned node = side == 0 ? space.node_of.front() : space.node_of.back();
    masses[exit ? space.n_nodes + *exit : node] += passed;
    jump.beyond_cut[side] = is_truncation(walls[side]) ? std::abs(passed) : 0;
  }
  return jump;
}

} // namespace rhoflow::conforming
