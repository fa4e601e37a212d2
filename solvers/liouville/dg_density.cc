#include "solvers/liouville/dg_density.h"

#include "solvers/liouville/dg_line_samples.h"
#include "solvers/numerics/parallel.h"

namespace rhoflow {

LagrangeCells DgDensity::cells() const {
  const unsigned c_axis = space.dimension() - 1;
  LagrangeCells cells{Columns(space.dimension())};
  for (const DgSpace::Column &column : space.columns)
    for (Index c_cell = 0; c_cell < space.mesh.n_cells(c_axis); ++c_cell)
      for (unsigned corner = 0; corner < 2U << c_axis; ++corner)
        for (unsigned axis = 0; axis <= c_axis; ++axis)
          cells.points[axis].push_back(
              space.mesh.edges[axis][(axis < c_axis ? column.cell[axis] : c_cell) +
                                     (corner >> axis & 1)]);
  return cells;
}

std::vector<double> DgDensity::at(const Columns &points) const {
  const bool has_two = space.dimension() == 3;
  std::vector<Index> column_at(space.n_columns());
  for (Index i = 0; i < space.n_columns(); ++i)
    column_at[space.columns[i].cell[0] + space.mesh.n_cells(0) * space.columns[i].cell[1]] = i;
  std::vector<double> densities(points[0].size());
  for_each_chunk(densities.size(), 8192, [&](const Chunk &chunk) {
    std::vector<LineSamples> lines;
    lines.reserve(points.size());
    for (unsigned axis = 0; axis < points.size(); ++axis)
      lines.emplace_back(space, axis, as_vector(points[axis]).segment(chunk.first, chunk.size));
    for (std::size_t i = 0; i < chunk.size; ++i) {
      if (std::ranges::any_of(lines, [&](const LineSamples &line) { return line.cells[i] < 0; }))
        continue;
      const Index column =
          column_at[lines[0].cells[i] + (has_two ? space.mesh.n_cells(0) * lines[1].cells[i] : 0)];
      for (Index j = 0; j < space.n_y_nodes; ++j)
        for (Index k = 0; k < space.n_nodes; ++k)
          densities[chunk.first + i] += values[space.index(column, j, lines.back().cells[i], k)] *
                                        lines[0].basis(i, j % space.n_nodes) *
                                        (has_two ? lines[1].basis(i, j / space.n_nodes) : 1) *
                                        lines.back().basis(i, k);
    }
  });
  return densities;
}

} // namespace rhoflow
