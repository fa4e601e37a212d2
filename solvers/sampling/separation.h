#pragma once

#include "solvers/problem/sampling.h"

namespace rhoflow {

/// Formulas that add up to `sum`.
std::vector<Formula> weighted_terms(const Formula &sum);

/// Variables, in increasing order, and the formulas that link them.
struct LinkedGroup {
  std::vector<unsigned> variables;
  std::vector<Formula> formulas;
};

/// Every variable is in one group. Constant formulas are left out.
std::vector<LinkedGroup> linked_groups(std::span<const Formula> formulas, unsigned dimension);

/// The law of some variables that are independent of all others, numbered from 0.
struct Marginal {
  std::vector<unsigned> variables; ///< Their numbers in the whole.
  Box domain;
  std::vector<bool> periodic;
  Formula energy;      ///< The potential over the temperature.
  bool is_log_concave; ///< By the rules of convex composition. It then has a single mode.

  unsigned dimension() const { return variables.size(); }
  /// A formula in these variables, with their new numbers.
  Formula renumbered(const Formula &formula) const;
};

/// A typed potential as a sum of parts that share no variable. It refers to `target`.
class Separation {
public:
  Separation(const TypedPotential &target, double temperature);

  /// The joint law of some parts.
  Marginal marginal(std::span<const unsigned> chosen) const;
  /// The parts on which a formula depends, in increasing order.
  std::vector<unsigned> parts_under(const Formula &formula) const;
  bool is_log_concave(unsigned part) const;

  const TypedPotential &target;
  const std::vector<LinkedGroup> parts;

private:
  double temperature;
  std::vector<unsigned> part_of; ///< Each variable.
};

} // namespace rhoflow
