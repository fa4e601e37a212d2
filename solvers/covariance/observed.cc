#include "solvers/covariance/observed.h"

#include "solvers/analysis/constant_term.h"
#include "solvers/numerics/parallel.h"

#include <utility>

namespace rhoflow {

Observed::Observed(const MeanFieldModel &model, Matrix inputs_)
    : model(model), inputs(std::move(inputs_)),
      constants(Vector::Zero(model.averages.size() + inputs.rows())) {
  for (const Formula &average : model.averages) {
    const auto [constant, rest] = split_off_constant(average);
    constants[n_averages()] = constant;
    averages.push_back(rest);
  }
}

Matrix Observed::at(const PointsView &points) const {
  const Index c_axis = points.cols() - 1;
  Matrix values(points.rows(), size());
  for (Index k = 0; k < n_averages(); ++k)
    values.col(k) = evaluate(Evaluator(averages[k]), points);
  values.rightCols(inputs.rows()) =
      points.col(c_axis).asDiagonal() * model.unit.values(points.leftCols(c_axis), inputs);
  return values;
}

MeshFunctions::MeshFunctions(const Observed &observed, const DgSpace &space, const Vector &density,
                             int level)
    : values(space.size(), observed.size()), observed(observed), space(space),
      weights(space.weights()) {
  // The quadrature improves with the mesh, so that its error shows in the change between levels.
  const double refinement = std::exp2(std::clamp(level, 0, 5));
  const double accuracy = 0.02 * observed.model.problem.fluctuations.tolerance / refinement;
  for (Index k = 0; k < observed.n_averages(); ++k) {
    remainders.push_back(project(space, observed.averages[k], density, accuracy, 2e3 * refinement));
    values.col(k) = std::exchange(remainders.back().values, {});
  }
  const Matrix units = observed.model.unit.values(space.y_nodes.points, observed.inputs);
  parallel_for(units.cols(), [&](Index k) {
    Vector column = Vector::Zero(space.size());
    space.add_times_c(units.col(k), column);
    values.col(observed.n_averages() + k) = column;
  });
}

Vector MeshFunctions::means(const Vector &density) const {
  const Vector masses = weights.cwiseProduct(density);
  return space.team->sums<Vector>(values.transpose() * masses) / space.team->sum(masses.sum());
}

Matrix MeshFunctions::centred(const Vector &density) const {
  return values - weights.cwiseSign() * means(density).transpose();
}

ObservedMoments MeshFunctions::moments(const Vector &density) const {
  const Vector masses = weights.cwiseProduct(density);
  const Vector zero = Vector::Zero(values.cols());
  ObservedMoments moments{means(density) + observed.constants,
                          centred(density).cwiseAbs2().transpose() * masses, zero, zero};
  for (Index k = 0; k < observed.n_averages(); ++k) {
    if (is_rough(k))
      moments.unresolved[k] = remainders[k].unresolved.dot(masses);
    if (remainders[k].doubts.size() > 0)
      moments.doubts[k] = remainders[k].doubts.dot(masses.cwiseAbs());
  }
  for (Vector *own : {&moments.variances, &moments.unresolved, &moments.doubts})
    *own = space.team->sums(std::move(*own));
  return moments;
}

} // namespace rhoflow
