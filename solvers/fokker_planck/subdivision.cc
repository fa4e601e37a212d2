#include "solvers/fokker_planck/subdivision.h"

namespace rhoflow::conforming {

Subdivision::Subdivision(const Mesh &coarse, unsigned n_parts) : block_size(n_parts) {
  while (block_size > max_degree)
    block_size /= 2;
  // The nodes of elements of this degree name the new vertices.
  const Space lattice(
      block_size < n_parts ? Subdivision(coarse, n_parts / block_size).mesh : coarse, block_size);
  mesh = lattice.mesh;
  mesh.cells.clear();
  mesh.n_vertices = lattice.n_nodes;
  for (std::size_t c = 0; c < lattice.n_cells(); ++c)
    for (unsigned part = 0; part < integer_power(block_size, mesh.dim); ++part) {
      const auto place = lattice_place(part, block_size);
      Cell &cell = mesh.cells.emplace_back(lattice.mesh.cells[c]);
      for (unsigned d = 0; d < mesh.dim; ++d) {
        cell.size[d] /= block_size;
        cell.lower[d] += place[d] * cell.size[d];
        if (place[d] > 0)
          cell.walls[2 * d] = no_wall;
        if (place[d] + 1 < block_size)
          cell.walls[2 * d + 1] = no_wall;
      }
      for (unsigned corner = 0; corner < 1U << mesh.dim; ++corner) {
        unsigned local = 0;
        for (unsigned d = mesh.dim; d-- > 0;)
          local = local * (block_size + 1) + place[d] + (corner >> d & 1);
        cell.vertices[corner] = lattice.node_of[c * lattice.n_local + local];
      }
    }
}

double Subdivision::interpolate(std::span<const double> values, const Location &at) const {
  const unsigned dim = mesh.dim;
  const unsigned degree = std::min(block_size, 4U);
  const unsigned in_block = at.cell % integer_power(block_size, dim);
  const auto place = lattice_place(in_block, block_size);
  double sum = 0;
  for (unsigned index = 0; index < integer_power(degree + 1, dim); ++index) {
    const auto offset = lattice_place(index, degree + 1);
    double weight = 1;
    unsigned cell = 0;
    unsigned corner = 0;
    for (unsigned d = dim; d-- > 0;) {
      const double x = place[d] + at.reference[d];
      const unsigned first =
          std::clamp<long>(std::lround(x - degree / 2.0), 0, block_size - degree);
      for (unsigned k = 0; k <= degree; ++k)
        weight *= k == offset[d] ? 1 : (x - first - k) / (1.0 * offset[d] - k);
      const unsigned line = first + offset[d];
      cell = cell * block_size + std::min(line, block_size - 1);
      corner = 2 * corner + (line == block_size ? 1 : 0);
    }
    sum += weight * values[((at.cell - in_block + cell) << dim) + corner];
  }
  return sum;
}

} // namespace rhoflow::conforming
