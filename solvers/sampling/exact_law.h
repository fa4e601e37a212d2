#pragma once

#include "solvers/sampling/line_quadrature.h"
#include "solvers/sampling/slices.h"

namespace rhoflow {

/// How much those terms of a formula could vary in `domain` that are the same at all `samples`: the
/// events that the samples have not met. Terms without bounds count only if nothing else varies.
double unseen_range(const Formula &formula, const Columns &samples, const Box &domain);

/// The truth that samplers are measured against: by quadrature in one dimension, and from millions
/// of exact, independent draws in two and three.
class ExactLaw {
public:
  /// Throws a `FormulaError` if the law's mass cannot be located.
  ExactLaw(const Marginal &whole, const Basin &basin, std::span<const Average> averages,
           std::uint64_t seed);
  ExactLaw(const ExactLaw &) = delete;
  ExactLaw &operator=(const ExactLaw &) = delete;

private:
  GibbsLaw gibbs;

public:
  Slices slices;
  Projections projections;
  /// For each average, from the draws. None on a line, or where a handful of them make it up.
  std::vector<std::optional<LineQuadrature::Value>> means;

private:
  void integrate(const LineQuadrature &line);
  void draw(const Box &domain, std::span<const Average> averages, std::uint64_t seed);
};

} // namespace rhoflow
