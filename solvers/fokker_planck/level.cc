#include "solvers/fokker_planck/level.h"

#include "meshes/bisection.h"
#include "solvers/numerics/resource_limits.h"

namespace rhoflow::conforming {

namespace {

Level::Surroundings surroundings_of(const Space &space) {
  const Mesh &whole = space.whole_mesh();
  const auto corners = [&](const Cell &cell) {
    return std::span(cell.vertices).first(1U << whole.dim);
  };
  std::vector<bool> is_touched(whole.n_vertices);
  for (const Cell &cell : space.mesh.cells)
    for (const unsigned vertex : corners(cell))
      is_touched[vertex] = true;
  std::vector<unsigned> cells;
  std::vector<unsigned> own_cells;
  for (unsigned c = 0; c < whole.cells.size(); ++c) {
    if (std::ranges::binary_search(space.cell_numbers, c))
      own_cells.push_back(cells.size());
    if (std::ranges::any_of(corners(whole.cells[c]),
                            [&](unsigned vertex) { return bool(is_touched[vertex]); }))
      cells.push_back(c);
  }
  return {Space(part_of(whole, cells), space.basis->degree), std::move(own_cells)};
}

} // namespace

void Budget::spend(double work) {
  // About a hundredth of a second.
  constexpr double work_between_checks = 1e7;
  const bool is_due =
      total == 0 || std::fmod(total, work_between_checks) + work >= work_between_checks;
  total += work;
  if (const auto reason = is_due && limit < infinity ? limit_reached() : std::nullopt)
    throw Stalled(*reason);
  if (total > limit)
    throw Stalled("the solver's limit on work was reached");
}

Level::Level(const Model &model, Mesh mesh, unsigned degree, Budget &budget, const Team &team)
    : model(model), budget(budget), space(std::make_shared<Space>(std::move(mesh), degree, team)),
      layout(std::make_shared<BatchLayout>(*space)) {
  if (model.diffusion_may_jump && !team.is_alone())
    surroundings = surroundings_of(*space);
}

std::shared_ptr<const Space> Level::space_at(double time) const {
  return motion ? std::make_shared<Space>(motion->moved(*space, time)) : space;
}

const Dissection &Level::dissection() const {
  if (!cached_dissection)
    cached_dissection.emplace(*space, space->shared_nodes);
  return *cached_dissection;
}

} // namespace rhoflow::conforming
