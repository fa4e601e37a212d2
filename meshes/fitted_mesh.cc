#include "meshes/fitted_mesh.h"

#include "meshes/curve_fitting.h"
#include "meshes/imported_mesh.h"

#include <format>
#include <numeric>

namespace rhoflow {
namespace {

constexpr std::size_t max_polytopes = 60'000;
constexpr double max_grid_cells = 2e6;

/// A mesh generator leaves vertices a hair's breadth off the planes that they were meant for, and
/// cutting there would make slivers.
MeshedDomain settled_onto(MeshedDomain domain, const std::vector<Plane> &planes) {
  double extent = 0;
  for (const Point &vertex : domain.vertices)
    extent = std::max(extent, norm(Vec(vertex)));
  const auto settle = [&](Point &point) {
    Vec x(point);
    for (int sweep = 0; sweep < 8; ++sweep)
      for (const Plane &plane : planes)
        if (std::abs(plane.distance(x)) < 1e-9 * extent)
          x = x - plane.distance(x) * plane.normal;
    std::copy_n(x.begin(), point.size(), point.begin());
  };
  std::ranges::for_each(domain.vertices, settle);
  for (auto &entry : domain.midpoints)
    settle(entry.second);
  return domain;
}

bool cuts_a_cell(const MeshedDomain &domain, const Plane &plane) {
  return std::ranges::any_of(domain.cells, [&](const MeshedDomain::Vertices &corners) {
    Interval distances = Interval::empty();
    for (const unsigned vertex : corners)
      distances.include(plane.distance(Vec(domain.vertices[vertex])));
    return std::min(-distances.lower, distances.upper) > 1e-12 * distances.width();
  });
}

bool crosses(const Plane &plane, const Triad &axes, const Box &box) {
  const Vec slopes = axes.dual().project(plane.normal);
  Interval range{0, 0};
  for (unsigned d = 0; d < box.size(); ++d) {
    range.lower += std::min(slopes[d] * box[d].lower, slopes[d] * box[d].upper);
    range.upper += std::max(slopes[d] * box[d].lower, slopes[d] * box[d].upper);
  }
  return range.lower < plane.offset && plane.offset < range.upper;
}

} // namespace

FittedMesh::FittedMesh(std::vector<Formula> any_formulas, BoxPlan any_plan)
    : formulas(std::move(any_formulas)), plan(std::move(any_plan)), found(interfaces_in_box()) {
  build();
}

FittedMesh::FittedMesh(std::vector<Formula> any_formulas, const MeshedDomain &domain,
                       std::span<const unsigned> grid_size)
    : formulas(std::move(any_formulas)), found(find_interfaces(formulas, {}, box_around(domain))) {
  const MeshedDomain settled = settled_onto(domain, found.planes);
  const auto cuts = [&](const Plane &plane) { return cuts_a_cell(settled, plane); };
  const bool fits_as_it_is = domain.vertices[0].size() == 2
                                 ? found.planes.empty() && found.curves.empty()
                                 : std::ranges::none_of(found.planes, cuts);
  const auto periodic = periodic_walls(domain);
  if (auto direct = fits_as_it_is ? tensor_product_mesh(settled) : std::nullopt)
    current = std::move(*direct);
  else
    current = fit(polytopes_of(settled), found.planes, periodic);
  join_periodic_walls(current, periodic);
  const double most =
      std::reduce(grid_size.begin(), grid_size.end(), 1.0, std::multiplies<double>());
  if (most > max_grid_cells)
    throw MeshError(std::format("{:.0f} cells would not fit in memory", most));
  while (current.cells.size() << current.dim <= most)
    current = split_all_cells(current);
}

Box FittedMesh::box() const {
  Box box;
  for (const CellDemand &demand : plan->demands)
    box.push_back({demand.ends.front(), demand.ends.back()});
  return box;
}

/// Interfaces are told apart to a share of the box that they are sought in. A heavy tail needs a
/// box in which the bulk is a point, so they are sought in nested ones.
Interfaces FittedMesh::interfaces_in_box() const {
  constexpr double ratio = 1e5;
  const Box whole = box();
  Interfaces all;
  Box inner;
  for (double reach = ratio;; reach *= ratio) {
    Box part = whole;
    bool is_whole = true;
    for (unsigned d = 0; d < part.size(); ++d)
      if (const double half = reach * plan->spread[d]; half > 0 && half < whole[d].width()) {
        const double middle =
            std::clamp(dot(plan->axes[d], plan->origin), whole[d].lower, whole[d].upper);
        part[d] = {std::max(whole[d].lower, middle - half),
                   std::min(whole[d].upper, middle + half)};
        is_whole = false;
      }
    Interfaces own = find_interfaces(formulas, plan->axes, part);
    for (const Plane &plane : own.planes)
      if (inner.empty() || !crosses(plane, plan->axes, inner))
        all.planes.push_back(plane);
    if (own.curves.size() > all.curves.size())
      all.curves = std::move(own.curves);
    if (own.tips.size() > all.tips.size())
      all.tips = std::move(own.tips);
    if (own.unfollowed.size() > all.unfollowed.size())
      all.unfollowed = std::move(own.unfollowed);
    all.has_all_layers &= own.has_all_layers;
    all.smallest_loop = std::min(all.smallest_loop, own.smallest_loop);
    if (is_whole)
      return all;
    inner = std::move(part);
  }
}

/// A grid with `density` times the cells demanded, and lines on the planes that run along it.
Grid FittedMesh::background(double density) const {
  Grid result{static_cast<unsigned>(plan->demands.size()), plan->axes, {}};
  for (unsigned d = 0; d < result.dim; ++d) {
    const Vec &axis = plan->axes[d];
    std::vector<double> anchors;
    for (const Plane &plane : found.planes)
      if (const auto position = position_along(plane, axis))
        anchors.push_back(*position);
    for (const Vec &tip : found.tips)
      anchors.push_back(dot(axis, tip));
    std::vector<double> wishes;
    for (const Vec &wish : plan->wishes)
      wishes.push_back(dot(axis, wish));

    CellDemand demand = plan->demands[d];
    // With fewer than three cells around a period, vertices would not tell edges apart.
    const double total = std::reduce(demand.n_cells.begin(), demand.n_cells.end());
    for (double &n : demand.n_cells)
      n *= std::max(density, plan->periodic[d] ? 3 / total : 0);
    result.lines[d] = place_lines(demand, anchors, wishes);
    if (demand.ends.front() > plan->domain[d].lower)
      result.walls[2 * d] = truncation_wall(2 * d);
    if (demand.ends.back() < plan->domain[d].upper)
      result.walls[2 * d + 1] = truncation_wall(2 * d + 1);
  }
  return result;
}

void FittedMesh::build() {
  const unsigned dim = plan->demands.size();
  std::vector<Plane> oblique = found.planes;
  std::erase_if(oblique, [&](const Plane &plane) {
    return std::ranges::any_of(plan->axes,
                               [&](const Vec &axis) { return bool(position_along(plane, axis)); });
  });
  const auto periodic = periodic_sides(plan->domain, plan->periodic);
  if (oblique.empty() && (found.curves.empty() || dim == 3)) {
    grid = background(1);
    current = grid->mesh();
  } else {
    grid.reset();
    // Each polytope becomes at least two cells along each axis.
    current = fit(Polytopes::from(background(0.45).mesh()), oblique, periodic);
  }
  join_periodic_walls(current, periodic);
}

Mesh FittedMesh::fit(Polytopes polytopes, const std::vector<Plane> &planes,
                     std::span<const PeriodicWalls> periodic) const {
  const bool needs_triangles =
      !found.curves.empty() || !polytopes.curved_edges.empty() || !periodic.empty();
  if (polytopes.dim == 2 && needs_triangles)
    return fit_curves(std::move(polytopes), found, periodic);
  const std::size_t limit = polytopes.cells.size() + max_polytopes;
  for (const Plane &plane : planes) {
    polytopes.cut(plane);
    if (polytopes.cells.size() > limit)
      throw MeshError(
          std::format("the {} oblique interfaces cut the domain into more than {} pieces",
                      planes.size(), max_polytopes));
  }
  return polytopes.mesh();
}

void FittedMesh::redistribute(const std::vector<Vec> &excess, double order, bool may_coarsen) {
  std::size_t n_intervals = 0;
  for (unsigned d = 0; d < grid->dim; ++d) {
    plan->demands[d] = {grid->lines[d], std::vector<double>(grid->lines[d].size() - 1)};
    n_intervals += plan->demands[d].n_cells.size();
  }
  for (unsigned c = 0; c < excess.size(); ++c)
    for (unsigned d = 0; d < grid->dim; ++d)
      plan->demands[d].n_cells[grid->place(c)[d]] += excess[c][d];
  for (CellDemand &demand : plan->demands)
    for (double &n : demand.n_cells)
      n = std::clamp(std::pow(n * n_intervals, 1 / (order + 1)), may_coarsen ? 0.65 : 1, 3.0);
  build();
}

void FittedMesh::adapt(const std::vector<Vec> &excess, double order, bool may_coarsen) {
  if (grid)
    return redistribute(excess, order, may_coarsen);
  const Sheets sheets(current);
  std::vector<double> sums(sheets.count);
  for (std::size_t c = 0; c < excess.size(); ++c)
    for (unsigned d = 0; d < current.dim; ++d)
      sums[sheets.of_cell[c][d]] += excess[c][d];
  std::vector<unsigned> ranking(sheets.count);
  std::ranges::iota(ranking, 0);
  std::ranges::sort(ranking, {}, [&](unsigned sheet) { return -sums[sheet]; });
  // A badly resolved cell pollutes its neighbours, which are left until it is mended.
  double left = std::reduce(sums.begin(), sums.end());
  const double enough = std::max(0.5, 1e-3 * left);
  std::vector<bool> marked(sheets.count);
  for (const unsigned sheet : ranking) {
    marked[sheet] = true;
    left -= sums[sheet];
    if (left < enough)
      break;
  }
  current = split_sheets(current, sheets, marked);
}

void FittedMesh::extend(const Box &wider) {
  for (unsigned d = 0; d < plan->demands.size(); ++d) {
    auto &[ends, n_cells] = plan->demands[d];
    const double middle = dot(plan->axes[d], plan->origin);
    while (ends.back() < wider[d].upper) {
      const double reach = ends.back() - middle;
      ends.push_back(std::min(ends.back() + reach, wider[d].upper));
      n_cells.push_back(std::min(1.0, (ends.back() - ends.end()[-2]) / (0.4 * reach)));
    }
    while (ends.front() > wider[d].lower) {
      const double reach = middle - ends.front();
      ends.insert(ends.begin(), std::max(ends.front() - reach, wider[d].lower));
      n_cells.insert(n_cells.begin(), std::min(1.0, (ends[1] - ends[0]) / (0.4 * reach)));
    }
  }
  found = interfaces_in_box();
  build();
}

} // namespace rhoflow
