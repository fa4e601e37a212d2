#include "solvers/fokker_planck/space_density.h"

#include "solvers/numerics/parallel.h"

#include <numeric>

namespace rhoflow::conforming {
namespace {

Box hull_of_run(const Columns &points, std::size_t first, std::size_t size) {
  Box hull(points.size(), Interval::empty());
  for (std::size_t d = 0; d < points.size(); ++d)
    for (std::size_t i = first; i < first + size; ++i)
      hull[d].include(points[d][i]);
  return hull;
}

bool boxes_meet(const Box &a, const Box &b) {
  return std::ranges::equal(a, b, [](const Interval &one, const Interval &other) {
    return one.lower <= other.upper && other.lower <= one.upper;
  });
}

} // namespace

LagrangeCells SpaceDensity::cells() const {
  const bool is_curved = std::ranges::any_of(space.mesh.patches, &Patch::is_curved);
  LagrangeCells cells{Columns(space.dim), is_curved ? 6U : 1U};
  for (const Cell &cell : space.mesh.cells)
    for (unsigned i = 0; i < integer_power(cells.degree + 1, space.dim); ++i) {
      const auto [a, b, c] = lattice_place(i, cells.degree + 1);
      const Vec x = space.mesh.map(cell, 1.0 / cells.degree * Vec(a, b, c)).position;
      for (unsigned d = 0; d < space.dim; ++d)
        cells.points[d].push_back(x[d]);
    }
  return cells;
}

std::vector<double> SpaceDensity::at(const Columns &points) const {
  std::vector<Box> hulls(space.n_cells());
  for (std::size_t c = 0; c < hulls.size(); ++c) {
    hulls[c] = hull_of_run(space.points, c * space.n_local, space.n_local);
    // The points lie a little inside their cell, and a curved side bulges past them.
    const double margin = space.is_affine(c) ? 1e-2 : 0.2;
    for (Interval &side : hulls[c])
      side = {side.at(-margin), side.at(1 + margin)};
  }

  std::vector<double> densities = factors ? factors(points) : std::vector(points[0].size(), 1.0);
  for_each_chunk(densities.size(), 512, [&](const Chunk &chunk) {
    const Box around = hull_of_run(points, chunk.first, chunk.size);
    std::vector<std::size_t> nearby;
    for (std::size_t c = 0; c < hulls.size(); ++c)
      if (boxes_meet(hulls[c], around))
        nearby.push_back(c);
    const auto polynomial_at = [&](const Vec &x) {
      for (std::size_t &c : nearby)
        if (std::ranges::equal(hulls[c], std::span(x).first(space.dim), &Interval::contains))
          if (const auto reference = space.mesh.locate(space.mesh.cells[c], x)) {
            const auto shapes = shape_values(space, *reference);
            std::swap(c, nearby.front());
            return std::inner_product(shapes.begin(), shapes.end(),
                                      &values[nearby.front() * space.n_local], 0.0);
          }
      return 0.0;
    };
    for (std::size_t i = chunk.first; i < chunk.first + chunk.size; ++i) {
      Vec x;
      for (unsigned d = 0; d < space.dim; ++d)
        x[d] = points[d][i];
      densities[i] *= polynomial_at(x);
    }
  });
  return densities;
}

} // namespace rhoflow::conforming
