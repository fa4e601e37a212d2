#include "solvers/studies/mean_field_study.h"

#include "solvers/analysis/switches.h"
#include "solvers/covariance/solve.h"
#include "solvers/formula/phrases.h"
#include "solvers/io/read_mean_field.h"
#include "solvers/liouville/gibbs_state.h"
#include "solvers/liouville/solve.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/particles/networks.h"

#include <format>

namespace rhoflow {
namespace {

std::string box_text(const std::vector<std::string> &names, const Box &box) {
  std::vector<std::string> sides;
  sides.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i)
    sides.push_back(std::format("{} in [{:.4g}, {:.4g}]", names[i], box[i].lower, box[i].upper));
  return joined(sides, ", ");
}

std::string kinks_text(const Formula &formula, const std::vector<std::string> &names) {
  std::vector<std::string> kinks;
  for (const Switch &one : switching_functions(formula))
    kinks.push_back(one.function.text(names) + (one.at_integers ? " is whole" : " = 0"));
  return kinks.empty() ? "" : std::format("; not smooth where {}", joined(kinks, ", "));
}

class MeanFieldStudy : public Study {
public:
  explicit MeanFieldStudy(const ParameterFile &file)
      : model(read_mean_field(file, &notes)), file(file) {}

  Kinds kind() const override { return mean_field; }

  Description describe() const override {
    const MeanFieldProblem &problem = model.problem;
    std::vector<std::string> unit_names(problem.variables.begin(), problem.variables.end() - 1);
    unit_names.append_range(problem.inputs);
    std::vector<std::string> variables = problem.variables;
    for (unsigned axis = 0; axis < problem.dimension(); ++axis)
      variables[axis] += problem.is_periodic(axis) ? " (periodic)" : "";
    const Description lines{
        {"Equation", equation_text()},
        {"Variables", joined(variables, ", ")},
        {"Unit", file.text(keys::unit) + kinks_text(problem.unit, unit_names)},
        {"Target", target_text()},
        {"Inputs", box_text(problem.inputs,
                            model.input_density ? model.input_density->box() : model.input_box)},
        {"Start",
         file.text(keys::initial_formula) + kinks_text(problem.initial_density, problem.variables)},
        {"Start's box", box_text(problem.variables, model.initial_density.box())},
        {"Results", std::format("{}{}{}", joined(problem.quantities(), ", "),
                                problem.fluctuations.from_start ? "; variances from the start" : "",
                                problem.fluctuations.from_sgd ? "; variances from SGD" : "")},
        {"Times", std::format("{}, to a tolerance of {:g}", file.text(keys::output_times),
                              problem.tolerance.value)}};
    return with_notes(lines, notes);
  }

  Scene scene() const override {
    Scene scene{model.problem.variables, model.problem.frame_times(), {}, true};
    if (model.problem.wants_stationary_state)
      scene.output_times.push_back(infinity);
    return scene;
  }

  Request request() const override {
    Request request{model.problem.output_times, model.problem.quantities(),
                    model.problem.particles.enabled()};
    if (model.problem.wants_stationary_state)
      request.times.push_back(infinity);
    return request;
  }

  Results solve(Observer &observer) const override {
    Results results;
    if (!model.problem.output_times.empty()) {
      std::optional<PhaseTimer> timer(std::in_place, observer, "survey");
      std::optional<Survey> survey;
      work_in(Team::alone(), [&] { survey.emplace(model); });
      timer.reset();
      results = solve_liouville(*survey, observer);
      if (model.problem.fluctuations.are_wanted())
        add_within_limits(results.shortfall, [&] { solve_covariance(*survey, results, observer); });
    }
    if (model.problem.wants_stationary_state)
      add_within_limits(results.shortfall, [&] { solve_gibbs_state(model, results, observer); });
    return results;
  }

  Results cross_check(Observer &observer) const override {
    return model.problem.particles.enabled() ? train_networks(model.problem, observer) : Results();
  }

private:
  std::string equation_text() const {
    const auto [decay, temperature] = model.problem.noise;
    if (const auto &batches = model.problem.batches)
      return std::format("Dean's equation for SGD, with theta = {:g} / {}{}; {} path{}",
                         batches->learning_rate, batches->size,
                         decay > 0 ? std::format(" and a weight decay of {:g}", decay) : "",
                         batches->n_replicas, batches->n_replicas == 1 ? "" : "s");
    return std::format("mean-field training, d rho/dt = div(rho grad({} U{})){}",
                       model.problem.variables.back(),
                       decay > 0 ? std::format(" + {:g} |z|^2/2", decay) : "",
                       temperature > 0 ? std::format(" + {:g} Laplace(rho)", temperature) : "");
  }

  std::string target_text() const {
    const MeanFieldProblem &problem = model.problem;
    if (const auto *task = std::get_if<TargetFunction>(&problem.task))
      return std::format("{}{}; input density {}", file.text(keys::target),
                         kinks_text(task->target, problem.inputs),
                         file.has(keys::input_density) ? file.text(keys::input_density)
                                                       : "uniform");
    return std::format("column {} of {}: {} rows, {} input{}, root mean square {:.6g}",
                       file.text(keys::target_column), file.text(keys::data_file),
                       std::get<DataSet>(problem.task).targets.size(), problem.inputs.size(),
                       problem.inputs.size() == 1 ? "" : "s", model.target_size);
  }

  Notes notes;
  MeanFieldModel model;
  ParameterFile file;
};

} // namespace

std::unique_ptr<Study> read_mean_field_study(const ParameterFile &file) {
  return std::make_unique<MeanFieldStudy>(file);
}

} // namespace rhoflow
