#include "solvers/fokker_planck/gradient_force.h"

#include "solvers/analysis/antiderivative.h"
#include "solvers/fokker_planck/start.h"

namespace rhoflow::conforming {

std::optional<FokkerPlanckProblem> as_gradient_flow(const FokkerPlanckProblem &problem) {
  const Model model(problem);
  if (!(problem.temperature > 0) || model.has_free_energy || model.depends_on_time)
    return std::nullopt;
  const Vec centre = Start(model).centre();
  const auto work = antiderivative(problem.force, std::span(centre).first(model.dim));
  if (!work)
    return std::nullopt;
  FokkerPlanckProblem gradient = problem;
  gradient.potential = problem.potential - *work;
  std::ranges::fill(gradient.force, 0);
  return Model(gradient).is_gradient_flow ? std::optional(gradient) : std::nullopt;
}

} // namespace rhoflow::conforming
