#include "solvers/fokker_planck/level.h"

namespace rhoflow::conforming {

void Budget::spend(double work) {
  total += work;
  if (total > limit)
    throw Stalled("the solver's limit on work was reached");
}

Level::Level(const Model &model, Mesh mesh, unsigned degree, Budget &budget)
    : model(model), budget(budget), space(std::make_shared<Space>(std::move(mesh), degree)),
      layout(std::make_shared<BatchLayout>(*space)) {}

std::shared_ptr<const Space> Level::space_at(double time) const {
  return motion ? std::make_shared<Space>(motion->moved(*space, time)) : space;
}

const Dissection &Level::dissection() const {
  if (!cached_dissection)
    cached_dissection.emplace(*space);
  return *cached_dissection;
}

} // namespace rhoflow::conforming
