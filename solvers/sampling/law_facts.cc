#include "solvers/sampling/law_facts.h"

#include <format>
#include <ranges>

namespace rhoflow {
namespace {

/// Each takes some milliseconds.
constexpr std::size_t most_lines = 16;

Columns some_starts(const StartingPoints &start) {
  constexpr std::size_t n = 8;
  return start.draw({}, n) | std::views::chunk(n) | std::ranges::to<Columns>();
}

std::string divergence_text(const std::string &name, Divergence divergence) {
  return divergence == Divergence::mean
             ? std::format("the mean of |{}| is infinite, so it has no average", name)
             : std::format(
                   "{} has an infinite variance, so the mean of its samples has no error bar",
                   name);
}

} // namespace

LawFacts::LawFacts(const SamplingProblem &problem, const TypedPotential &target,
                   const StartingPoints &start, Observer &observer)
    : separation(target, problem.temperature) {
  const PhaseTimer timer(observer, "exact law");
  const Columns starts = some_starts(start);
  MomentAnalysis moments(separation, starts, start.spread);
  for (const auto &[name, formula] : target.averages)
    if (divergences.emplace_back(moments.divergence_of(formula)) != Divergence::none) {
      const std::string text = divergence_text(name, divergences.back());
      observer.note(std::format("Under this law, {}.", text));
      shortfall = shortfall ? shortfall : text;
    }

  if (target.dimension() <= 3)
    try {
      const Marginal whole = separation.marginal(
          std::vector(std::from_range, std::views::iota(0U, unsigned(separation.parts.size()))));
      law.emplace(whole, Basin(whole, starts, start.spread), target.averages, problem.seed);
      for (unsigned axis = 0; axis < target.dimension(); ++axis)
        has_first_moments &= moments.divergence_of(Formula::variable(axis)) != Divergence::mean;
      if (!has_first_moments)
        observer.note("The law has no mean, so the Wasserstein distance to it is infinite.");
    } catch (const FormulaError &error) {
      observer.note(std::format("There is no exact law to compare with. For exp(-potential / "
                                "temperature), {}.",
                                error.what()));
    }

  std::map<unsigned, std::optional<LineQuadrature>> lines;
  const auto by_quadrature = [&](const Formula &formula) -> std::optional<LineQuadrature::Value> {
    const std::vector<unsigned> parts =
        target.dimension() == 1 ? std::vector{0U} : separation.parts_under(formula);
    if (parts.size() != 1 || separation.parts[parts[0]].variables.size() != 1 ||
        (lines.size() == most_lines && !lines.contains(parts[0])))
      return std::nullopt;
    const Marginal marginal = separation.marginal(parts);
    const auto [line, is_new] = lines.try_emplace(parts[0]);
    try {
      if (is_new)
        line->second.emplace(marginal, Basin(marginal, starts, start.spread));
      return line->second ? line->second->mean_of(marginal.renumbered(formula)) : std::nullopt;
    } catch (const FormulaError &) {
      return std::nullopt;
    }
  };
  for (std::size_t k = 0; k < target.averages.size(); ++k) {
    if (divergences[k] == Divergence::mean)
      continue;
    auto mean = by_quadrature(target.averages[k].formula);
    if (!mean && law && divergences[k] == Divergence::none)
      mean = law->means[k];
    if (mean && std::isfinite(mean->value + mean->error))
      exact.estimates.push_back({"exact_" + target.averages[k].name, 0, mean->value, mean->error});
  }
}

} // namespace rhoflow
