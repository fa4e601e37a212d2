#include "solvers/covariance/batch_noise.h"

#include <random>

namespace rhoflow {

BatchNoise::BatchNoise(const Modes &modes, Index max_rows) : modes(modes) {
  const InputRule &rule = *modes.rule;
  const double least_weight = rule.weights.size() <= max_rows ? 0 : 1.0 / max_rows;
  std::mt19937_64 random(max_rows);
  std::vector<Index> rows;
  for (Index i = 0; i < rule.weights.size(); ++i)
    if (rule.weights[i] > least_weight * std::generate_canonical<double, 53>(random))
      rows.push_back(i);
  weights = rule.weights(rows).cwiseMax(least_weight);
  weights /= weights.sum();
  targets = rule.targets(rows);
  scatter = rule.scatter.size() > 0 ? Vector(rule.scatter(rows)) : Vector::Zero(weights.size());
  input_functions = modes.input_functions(rows);
}

Matrix BatchNoise::covariance(const Vector &residual, const Matrix &functions) const {
  const Vector misses = input_functions * (residual + modes.target) - targets;
  const Matrix values = input_functions * functions;
  const Vector means = values.transpose() * weights.cwiseProduct(misses);
  const Matrix weighted = weights.cwiseProduct(misses.cwiseAbs2() + scatter).asDiagonal() * values;
  return values.transpose() * weighted - means * means.transpose();
}

} // namespace rhoflow
