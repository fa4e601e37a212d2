#include "solvers/covariance/batch_noise.h"

#include <random>

namespace rhoflow {
namespace {

/// How much of the noise each row may make, with the mean 1. It is r^2 a^2, and both r and a grow
/// with the distance of an input from the others; an outlying target makes r large too.
Vector importance(const InputRule &rule) {
  const auto over_its_mean = [&](const Vector &sizes) -> Vector {
    return finite_or_zero(sizes / rule.weights.dot(sizes));
  };
  const auto squares = [&](const Vector &values) -> Vector {
    return (values.array() - rule.weights.dot(values)).square();
  };
  Vector distances = Vector::Zero(rule.weights.size());
  for (const auto &input : rule.inputs.colwise())
    distances += over_its_mean(squares(input));
  Vector misses = squares(rule.targets);
  if (rule.scatter.size() > 0)
    misses += rule.scatter;
  return over_its_mean(1 + (over_its_mean(misses) + over_its_mean(distances.cwiseAbs2())).array());
}

} // namespace

BatchNoise::BatchNoise(const Modes &modes, Index max_rows) : modes(modes) {
  const InputRule &rule = *modes.rule;
  Vector chances = Vector::Ones(rule.weights.size());
  if (chances.size() > max_rows)
    chances = chances.cwiseMin(max_rows * rule.weights.cwiseProduct(importance(rule)));
  std::mt19937_64 random(max_rows);
  std::vector<Index> rows;
  for (Index i = 0; i < chances.size(); ++i)
    if (chances[i] > std::generate_canonical<double, 53>(random))
      rows.push_back(i);
  weights = rule.weights(rows).cwiseQuotient(chances(rows));
  weights /= weights.sum();
  targets = rule.targets(rows);
  scatter = rule.scatter.size() > 0 ? Vector(rule.scatter(rows)) : Vector::Zero(weights.size());
  input_functions = modes.input_functions(rows);
}

Matrix BatchNoise::covariance(const Vector &residual, const Matrix &functions) const {
  const Vector misses = input_functions * (residual + modes.target) - targets;
  const Matrix values = input_functions * functions;
  Matrix pulls = misses.asDiagonal() * values;
  pulls.rowwise() -= (weights.transpose() * pulls).eval();
  Matrix sum = pulls.transpose() * (weights.asDiagonal() * pulls).eval();
  if (!scatter.isZero(0))
    sum += values.transpose() * (weights.cwiseProduct(scatter).asDiagonal() * values).eval();
  return sum;
}

} // namespace rhoflow
