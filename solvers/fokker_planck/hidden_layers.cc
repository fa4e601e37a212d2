#include "solvers/fokker_planck/hidden_layers.h"

#include "solvers/analysis/pulses.h"
#include "solvers/analysis/switches.h"
#include "solvers/problem/input_error.h"

#include <format>
#include <ranges>

namespace rhoflow::conforming {
namespace {

/// The mesh fits a layer as it is at the start, which will do if it stays there.
bool stays_put(const Layer &layer, const Box &box, unsigned dim) {
  const auto hull_at = [&](double share) {
    std::vector<Formula> then(std::from_range,
                              std::views::iota(0U, dim) | std::views::transform(Formula::variable));
    then.emplace_back(box[dim].at(share));
    return hull_where(Tape(layer.argument.substitute(then)), box,
                      {layer.levels.front(), layer.levels.back()});
  };
  const auto first = hull_at(0);
  const auto is_like_first = [&](const std::optional<Box> &later) {
    return later && std::ranges::all_of(std::views::iota(0U, dim), [&](unsigned d) {
             return (*later)[d].width() <= 2 * (*first)[d].width() &&
                    4 * (*later)[d].width() >= (*first)[d].width();
           });
  };
  return first && is_like_first(layer.hull) && is_like_first(hull_at(0.382)) &&
         is_like_first(hull_at(1));
}

} // namespace

bool require_no_hidden_layer(const Model &model, Box box, const Interfaces &interfaces) {
  const FokkerPlanckProblem &problem = model.problem;
  std::vector<double> spacing = node_spacing(box);
  spacing.push_back(stage_spacing * model.horizon());
  box.push_back({0, model.horizon()});
  std::vector<Bands> unfollowed = interfaces.unfollowed;
  bool is_complete = interfaces.has_all_layers;
  if (model.depends_on_time) {
    const Layers layers = find_layers(model.dynamics(), box, spacing);
    is_complete &= layers.is_complete;
    for (const Layer &layer : layers.found)
      if (layer.argument.depends_on(model.dim) && !stays_put(layer, box, model.dim))
        unfollowed.emplace_back(layer.argument, layer.levels);
    // On a line the mesh moves with the switches.
    std::vector<Formula> moving;
    for (const Formula &formula : model.dim > 1 ? model.dynamics() : std::vector<Formula>())
      for (const Switch &one : switching_functions(formula))
        if (one.function.depends_on(model.dim))
          moving.push_back(one.level_set());
    unfollowed.append_range(bands_of(moving));
  }
  if (unfollowed.empty())
    return is_complete;

  const auto require = [&](const Key &key, const Formula &formula, std::string_view what) {
    if (has_spike(formula, unfollowed, box, model.dim, thinnest_curved_band,
                  0.1 * problem.tolerance.value))
      throw InputError(key,
                       std::format("{} in a layer that is too thin to mesh, since it moves or is "
                                   "curved; make it at least {:g} of its extent thick",
                                   what, thinnest_curved_band));
  };
  for (unsigned d = 0; d < model.dim; ++d) {
    require(keys::potential, problem.potential.derivative(d), "the potential rises or falls");
    require(keys::force, problem.force[d], "the force has a spike");
    for (const Formula &entry : std::span(problem.diffusion).subspan(d * model.dim, model.dim))
      require(keys::diffusion, entry.derivative(d), "the diffusion rises or falls");
  }
  for (const auto &[name, formula] : problem.observables.averages)
    require(keys::averages, formula, name + " has a spike");
  return is_complete;
}

} // namespace rhoflow::conforming
