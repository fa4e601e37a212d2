#include "solvers/liouville/dg_linearization.h"

#include "solvers/numerics/parallel.h"

namespace rhoflow {

DgLinearization::DgLinearization(const DgOperator &advection, Vector density,
                                 const Vector &residual)
    : advection(advection), density(std::move(density)), residual(residual),
      field(advection.field_table.transpose() * residual) {}

Vector DgLinearization::tangent(const Vector &perturbation, const Vector &forcing) const {
  const DgSpace &space = advection.space;
  const Vector change = output_modes(advection, perturbation) + forcing;
  const Vector field_change = advection.field_table.transpose() * change;
  Vector rate = Vector::Zero(space.size());
  const std::array ghosts{space.ghosts_of(perturbation.data()), space.ghosts_of(density.data())};
  for_each_chunk(space.n_columns(), space.columns_per_task(), [&](const Chunk &chunk) {
    Vector unused(space.n_y_nodes);
    for (std::size_t column = chunk.first; column < chunk.first + chunk.size; ++column) {
      const double *const wind = &field[column * advection.layout.size()];
      advect_column(
          space, column, {wind, wind},
          {perturbation.data(), rate.data(), rate.data(), 1, nullptr, 0, ghosts[0].data()},
          unused.data());
      advect_column(space, column, {&field_change[column * advection.layout.size()], wind},
                    {density.data(), rate.data(), rate.data(), 1, nullptr, 0, ghosts[1].data()},
                    unused.data());
    }
  });
  return rate;
}

Vector DgLinearization::adjoint(const Vector &test, Vector &response) const {
  const DgSpace &space = advection.space;
  const Index layout_size = advection.layout.size();
  const std::size_t task_size = 4 * space.columns_per_task();
  Vector rate(space.size());
  const Vector ghosts = space.ghosts_of(test.data());
  Matrix parts(advection.modes.size(), n_chunks(space.n_columns(), task_size));
  for_each_chunk(space.n_columns(), task_size, [&](const Chunk &chunk) {
    Vector sensitivities(chunk.size * layout_size);
    for (std::size_t i = 0; i < chunk.size; ++i)
      pull_back_column(space, chunk.first + i, &field[(chunk.first + i) * layout_size],
                       {test.data(), density.data(), rate.data(), ghosts.data()},
                       &sensitivities[i * layout_size]);
    parts.col(chunk.index).noalias() =
        advection.field_table.middleCols(chunk.first * layout_size, sensitivities.size()) *
        sensitivities;
  });
  response = space.team->sums<Vector>(parts.rowwise().sum());
  add_response(advection, response, rate);
  return rate;
}

Vector output_modes(const DgOperator &advection, const Vector &density) {
  const DgSpace &space = advection.space;
  const Vector along_c = space.moments(as_span(density)).col(1);
  return space.team->sums<Vector>(advection.moment_table *
                                  along_c.cwiseQuotient(space.y_nodes.weights));
}

void add_response(const DgOperator &advection, const Vector &response, Vector &test) {
  const DgSpace &space = advection.space;
  space.add_times_c(
      (advection.moment_table.transpose() * response).cwiseQuotient(space.y_nodes.weights), test);
}

} // namespace rhoflow
