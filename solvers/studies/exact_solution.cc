#include "solvers/studies/exact_solution.h"

#include "solvers/formula/evaluator.h"
#include "solvers/formula/nearest_name.h"
#include "solvers/io/text.h"
#include "solvers/io/values.h"
#include "solvers/studies/convergence_keys.h"

#include <format>
#include <numeric>

namespace rhoflow {
namespace {

std::vector<double> formula_at(const Formula &formula, const Columns &points, double time) {
  std::vector<Argument> arguments(points.begin(), points.end());
  arguments.emplace_back(time);
  return Evaluator(formula)(arguments, points[0].size());
}

double integral_on(const DensitySample &rule, const std::vector<double> &values) {
  return std::inner_product(values.begin(), values.end(), rule.weights.begin(), 0.0L);
}

void make_exact(Measurement &finer, const std::string &quantity, double time, double value) {
  for (Estimate &estimate : finer.estimates)
    if (estimate.time == time && estimate.quantity == quantity && std::isfinite(value))
      std::tie(estimate.value, estimate.error) = std::pair(value, 0.0);
}

} // namespace

ExactSolution::ExactSolution(const ParameterFile &file, Kinds kind)
    : is_normalized(!file.has(keys::absorbing)) {
  for (const std::string &item : split_list(file.text(keys::exact_values), ';')) {
    const std::size_t colon = item.find(':');
    if (colon == std::string::npos)
      throw InputError(keys::exact_values,
                       std::format("expected 'quantity: formula', found '{}'", item));
    const ParameterFile alone =
        with(file, {assignment(keys::exact_values, item.substr(colon + 1))});
    known.push_back({std::string(trimmed(item.substr(0, colon))),
                     Values(alone).formula(keys::exact_values, {"t"})});
  }
  if (!file.has(keys::exact_density))
    return;
  const Values values(file);
  Names names = values.names(keys::variables);
  observables = values.observables(
      names, kind == mean_field ? values.names(keys::inputs).size() : names.size(), {});
  if (kind == mean_field)
    observables.probes.clear();
  names.emplace_back("t");
  density = values.formula(keys::exact_density, names);
}

std::vector<double> ExactSolution::density_at(const Columns &points, double time,
                                              double mass) const {
  return formula_at(*density / mass, points, time);
}

void ExactSolution::correct_integrals(Measurement &finer, const DensitySample &rule,
                                      double mass) const {
  const Formula exact = *density / mass;
  make_exact(finer, "mass", rule.time,
             is_normalized ? 1 : integral_on(rule, density_at(rule.points, rule.time)));
  for (const auto &[name, formula] : observables.averages)
    make_exact(finer, name, rule.time,
               integral_on(rule, formula_at(formula * exact, rule.points, rule.time)));
  for (std::size_t k = 0; Point point : observables.probes) {
    point.push_back(rule.time);
    make_exact(finer, std::format("density_{}", ++k), rule.time, exact(point));
  }
}

std::vector<std::string> ExactSolution::correct(Measurement &finer,
                                                std::span<const Measurement> runs) const {
  std::vector<std::string> notes;
  if (density && finer.densities.empty())
    notes.emplace_back(
        "The exact density is not used, as the finer run has no density to integrate over.");
  for (const DensitySample &rule : finer.densities) {
    double mass = integral_on(rule, density_at(rule.points, rule.time));
    if (!std::isfinite(mass) || (is_normalized && !(mass > 0))) {
      if (rule.time > 0 && rule.time < infinity)
        throw InputError(keys::exact_density,
                         std::format("its integral at t = {:g} is {:g}", rule.time, mass));
      notes.push_back(std::format(
          "The exact density is undefined at t = {:g}, where the finer run takes its place.",
          rule.time));
      continue;
    }
    // A formula that has mass 1 already is spared the error of the quadrature.
    mass = is_normalized && std::abs(mass - 1) > 1e-7 ? mass : 1;
    notes.push_back(std::format(
        "At t = {:g} the finer run is {:.1e} from the exact density in L2{}.", rule.time,
        distance_between(rule, density_at(rule.points, rule.time, mass))[0],
        mass == 1 ? "" : std::format(", once that is divided by its integral, {:.9g}", mass)));
    correct_integrals(finer, rule, mass);
    std::erase_if(finer.distances,
                  [&](const Measurement::Distance &one) { return one.time == rule.time; });
    for (std::size_t run = 0; run < runs.size(); ++run)
      for (const DensitySample &sample : runs[run].densities)
        if (sample.time == rule.time)
          finer.distances.push_back(
              {run, rule.time,
               distance_between(sample, density_at(sample.points, rule.time, mass))});
  }

  Names reported;
  for (const Estimate &estimate : finer.estimates) {
    reported.push_back(estimate.quantity);
    if (const auto given = std::ranges::find(known, estimate.quantity, &Average::name);
        given != known.end())
      make_exact(finer, given->name, estimate.time, given->formula(std::array{estimate.time}));
  }
  for (const Average &given : known)
    if (std::ranges::count(reported, given.name) == 0)
      throw InputError(keys::exact_values,
                       std::format("'{}' is not among the results{}", given.name,
                                   suggestion(given.name, reported)));
  return notes;
}

} // namespace rhoflow
