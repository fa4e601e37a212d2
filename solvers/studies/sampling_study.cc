#include "solvers/studies/sampling_study.h"

#include "solvers/formula/phrases.h"
#include "solvers/io/read_sampling.h"
#include "solvers/sampling/network_shape.h"
#include "solvers/sampling/sample_in_time.h"
#include "solvers/sampling/starting_points.h"

#include <format>
#include <ranges>

namespace rhoflow {
namespace {

std::string shortened(const std::string &text) {
  return std::format("{:.300}{}", text, text.size() > 300 ? " ..." : "");
}

std::string start_text(const TypedPotential &target, double spread) {
  if (const auto *const point = std::get_if<Point>(&target.start))
    return std::format("the point ({:n:g})", *point);
  if (const auto *const density = std::get_if<Formula>(&target.start))
    return "drawn from " + density->text(target.variables);
  return std::format(
      "spread evenly between the walls, or else over a length of {:.2g} near the origin", spread);
}

Description checked_description(const SamplingProblem &problem, const TypedPotential &target) {
  const StartingPoints start(target, problem.temperature);
  require_samplable(problem, target, start);
  std::vector<std::string> sides;
  for (unsigned axis = 0; axis < target.dimension(); ++axis) {
    const Interval side = target.domain[axis];
    sides.push_back(target.variables[axis]);
    if (std::isfinite(side.lower) || std::isfinite(side.upper))
      sides.back() += std::format(" in [{:g}, {:g}]{}", side.lower, side.upper,
                                  target.periodic[axis] ? " (periodic)" : "");
  }
  return {{"Variables", shortened(joined(sides, ", "))},
          {"Potential f", shortened(target.potential.text(target.variables))},
          {"Start", shortened(start_text(target, start.spread))}};
}

std::string data_text(const Examples &examples) {
  return std::format("{} rows, {} non-zero entries", examples.n_rows(), examples.n_entries);
}

Description checked_description(const SamplingProblem & /*problem*/, const Regression &regression) {
  const NetworkShape shape(regression);
  std::vector<std::size_t> widths{shape.inputs.size()};
  for (const NetworkShape::Layer &layer : shape.layers)
    widths.push_back(layer.n_outputs);
  return {
      {"Potential f", std::format("(sum of squared errors + {:g} |weights and biases|^2) / 2",
                                  regression.prior_precision)},
      {"Network",
       std::format(
           "{} with {} parameters, on {} data",
           joined(widths | std::views::transform([](auto n) { return std::to_string(n); }), "-"),
           shape.n_parameters, regression.standardize ? "standardised" : "unscaled")},
      {"Training set", data_text(regression.training)},
      {"Test set", regression.test.n_rows() > 0 ? data_text(regression.test) : "none"}};
}

class SamplingStudy : public Study {
public:
  explicit SamplingStudy(const ParameterFile &file)
      : problem(read_sampling(file, &notes)),
        description(
            std::visit([&](const auto &target) { return checked_description(problem, target); },
                       problem.target)) {
    description.insert(description.begin(),
                       {"Problem", std::format("sampling from exp(-f/{:g})", problem.temperature)});
    for (std::size_t k = 0; const Sampler &sampler : problem.samplers)
      description.emplace_back(
          problem.samplers.size() > 1 ? std::format("Sampler {}", ++k) : "Sampler",
          std::format("{}, step size {}, {} chain{} of {} steps with a burn-in of {}",
                      name_of(sampler.method),
                      sampler.step_size ? std::format("{:g}", *sampler.step_size) : "tuned",
                      problem.n_chains, problem.n_chains == 1 ? "" : "s", sampler.n_steps,
                      sampler.burn_in));
  }

  Kinds kind() const override { return sampling; }
  Description describe() const override { return with_notes(description, notes); }
  Results solve(Observer &observer) const override { return sample_in_time(problem, observer); }
  Results cross_check(Observer & /*observer*/) const override { return {}; }

private:
  Notes notes;
  SamplingProblem problem;
  Description description;
};

} // namespace

std::unique_ptr<Study> read_sampling_study(const ParameterFile &file) {
  return std::make_unique<SamplingStudy>(file);
}

} // namespace rhoflow
