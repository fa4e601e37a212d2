#include "solvers/fokker_planck/arnoldi.h"

#include "solvers/fokker_planck/point_loops.h"

namespace rhoflow::conforming {

Arnoldi::Arnoldi(const Resolvent &resolvent, Subspace subspace, unsigned max_size)
    : Arnoldi(
          resolvent.generator, [&resolvent](const Vector &u) { return resolvent.image(u); },
          subspace, max_size) {}

Arnoldi::Arnoldi(const Generator &generator, Map map, Subspace subspace, unsigned max_size)
    : generator(generator), map(std::move(map)), subspace(subspace),
      basis(generator.mass.size(), max_size), products(Eigen::MatrixXd::Zero(max_size, max_size)) {}

void Arnoldi::confine(Vector &u) const {
  if (subspace.has_empty_exits)
    u.tail(generator.n_exits()).setZero();
  if (subspace.has_zero_mass)
    generator.remove_mass(u);
}

Vector Arnoldi::image(const Vector &u) const {
  Vector result = map(u);
  if (generator.space->team->any(!result.allFinite()))
    throw Stalled("a linear system is singular");
  confine(result);
  return result;
}

void Arnoldi::add_combination(const Vector &coordinates, Vector &u) const {
  for_each_chunk(u.size(), points_per_task, [&](const Chunk &rows) {
    u.segment(rows.first, rows.size).noalias() +=
        basis.block(rows.first, 0, rows.size, coordinates.size()) * coordinates;
  });
}

Vector Arnoldi::append(Vector u) {
  const Space &space = *generator.space;
  generator.level.budget.spend(1.0 * space.n_whole_nodes / space.team->size * n_vectors);
  const auto known = basis.leftCols(n_vectors);
  const double first_length = generator.norm(u);
  Vector coordinates = Vector::Zero(n_vectors + 1);
  // A second pass of Gram-Schmidt removes the round-off of the first.
  for (int pass = 0; pass < 2 && n_vectors > 0; ++pass) {
    const Vector overlap = overlaps(space, known, generator.metric.cwiseProduct(u));
    add_combination(-overlap, u);
    coordinates.head(n_vectors) += overlap;
    // Round-off may be much of what is left. Confining it last would spoil the orthogonality.
    if (pass == 0)
      confine(u);
  }
  synchronize(space, u);
  const double length = generator.norm(u);
  if (length > 1e-13 * first_length) {
    coordinates[n_vectors] = length;
    basis.col(n_vectors++) = u / length;
  }
  return coordinates;
}

void Arnoldi::add_start(Vector u) {
  confine(u);
  append(std::move(u));
}

bool Arnoldi::extend() {
  if (is_exhausted() || n_vectors == basis.cols())
    return false;
  const Vector coordinates = append(image(basis.col(n_done)));
  products.col(n_done++).head(coordinates.size()) = coordinates;
  return true;
}

Vector Arnoldi::combine(const Vector &coordinates) const {
  Vector u = Vector::Zero(basis.rows());
  add_combination(coordinates, u);
  synchronize(*generator.space, u);
  return u;
}

} // namespace rhoflow::conforming
