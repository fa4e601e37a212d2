#include "solvers/sampling/separation.h"

#include <numeric>
#include <ranges>

namespace rhoflow {
namespace {

void collect_terms(const Formula &sum, double weight, std::vector<Formula> &terms) {
  using enum Operation;
  const auto parts = sum.operands();
  const Operation operation = sum.operation();
  if (operation == add || operation == subtract) {
    collect_terms(parts[0], weight, terms);
    collect_terms(parts[1], operation == add ? weight : -weight, terms);
  } else if (operation == negate)
    collect_terms(parts[0], -weight, terms);
  else if (operation == multiply && parts[0].is_constant())
    collect_terms(parts[1], weight * parts[0].constant_value(), terms);
  else if ((operation == multiply || operation == divide) && parts[1].is_constant())
    collect_terms(parts[0], compute(operation, weight, parts[1].constant_value()), terms);
  else
    terms.push_back(weight * sum);
}

/// In pairs, which keeps the tree shallow.
Formula sum_of_terms(std::span<const Formula> terms) {
  if (terms.size() <= 1)
    return terms.empty() ? 0 : terms[0];
  return sum_of_terms(terms.first(terms.size() / 2)) +
         sum_of_terms(terms.subspan(terms.size() / 2));
}

struct Curvature {
  bool is_convex = false;
  bool is_concave = false;

  bool is_affine() const { return is_convex && is_concave; }
  Curvature times(double factor) const {
    return factor < 0 ? Curvature{is_concave, is_convex} : *this;
  }
  Curvature plus(Curvature other) const {
    return {is_convex && other.is_convex, is_concave && other.is_concave};
  }
};

Curvature curvature_of(const Formula &part, const Curvature &a, const Curvature &b,
                       const Curvature & /*c*/) {
  using enum Operation;
  const auto operands = part.operands();
  switch (part.operation()) {
  case constant:
  case variable:
    return {true, true};
  case negate:
    return a.times(-1);
  case add:
    return a.plus(b);
  case subtract:
    return a.plus(b.times(-1));
  case multiply:
    if (operands[0].is_constant())
      return b.times(operands[0].constant_value());
    if (&a == &b)
      return {a.is_affine()};
    [[fallthrough]];
  case divide:
    return operands[1].is_constant() ? a.times(operands[1].constant_value()) : Curvature{};
  case power:
    return {a.is_affine() && operands[1].is_constant() && operands[1].constant_value() > 0 &&
            std::fmod(operands[1].constant_value(), 2) == 0};
  case abs:
  case cosh:
    return {a.is_affine()};
  case exp:
  case softplus:
    return {a.is_convex};
  case max:
    return {a.is_convex && b.is_convex};
  case log:
  case sqrt:
    return {false, a.is_concave};
  default:
    return {};
  }
}

} // namespace

std::vector<Formula> weighted_terms(const Formula &sum) {
  std::vector<Formula> terms;
  collect_terms(sum, 1, terms);
  return terms;
}

std::vector<LinkedGroup> linked_groups(std::span<const Formula> formulas, unsigned dimension) {
  std::vector<unsigned> owner(dimension);
  std::ranges::iota(owner, 0);
  for (const Formula &formula : formulas) {
    const std::vector<unsigned> variables = formula.variables();
    for (const unsigned variable : variables)
      if (owner[variable] != owner[variables[0]])
        std::ranges::replace(owner, unsigned{owner[variable]}, unsigned{owner[variables[0]]});
  }
  std::vector<LinkedGroup> groups(dimension);
  for (unsigned axis = 0; axis < dimension; ++axis)
    groups[owner[axis]].variables.push_back(axis);
  for (const Formula &formula : formulas)
    if (!formula.is_constant())
      groups[owner[formula.variables()[0]]].formulas.push_back(formula);
  std::erase_if(groups, [](const LinkedGroup &group) { return group.variables.empty(); });
  return groups;
}

Formula Marginal::renumbered(const Formula &formula) const {
  std::vector replacements(std::ranges::max(variables) + 1, Formula());
  for (unsigned k = 0; k < dimension(); ++k)
    replacements[variables[k]] = Formula::variable(k);
  return formula.substitute(replacements);
}

Separation::Separation(const TypedPotential &target, double temperature)
    : target(target), parts(linked_groups(weighted_terms(target.potential), target.dimension())),
      temperature(temperature), part_of(target.dimension()) {
  for (unsigned part = 0; part < parts.size(); ++part)
    for (const unsigned variable : parts[part].variables)
      part_of[variable] = part;
}

Marginal Separation::marginal(std::span<const unsigned> chosen) const {
  Marginal law{{}, {}, {}, {}, true};
  std::vector<Formula> terms;
  for (const unsigned part : chosen) {
    law.variables.append_range(parts[part].variables);
    terms.append_range(parts[part].formulas);
    law.is_log_concave = law.is_log_concave && is_log_concave(part);
  }
  std::ranges::sort(law.variables);
  for (const unsigned variable : law.variables) {
    law.domain.push_back(target.domain[variable]);
    law.periodic.push_back(target.periodic[variable]);
  }
  law.energy = law.renumbered(sum_of_terms(terms)) / temperature;
  return law;
}

std::vector<unsigned> Separation::parts_under(const Formula &formula) const {
  std::vector<unsigned> found;
  for (const unsigned variable : formula.variables())
    found.push_back(part_of[variable]);
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

bool Separation::is_log_concave(unsigned part) const {
  return Tape(sum_of_terms(parts[part].formulas)).fold<Curvature>(curvature_of).is_convex;
}

} // namespace rhoflow
