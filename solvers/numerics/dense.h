#pragma once

#include "solvers/formula/evaluator.h"
#include "solvers/problem/common.h"

#include <Eigen/Core>

namespace rhoflow {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;
using Matrix = Eigen::MatrixXd;
using VectorView = Eigen::Ref<const Vector>;

/// Points are the rows of a matrix, so that each coordinate is contiguous.
using PointsView = Eigen::Ref<const Matrix>;

inline std::vector<Argument> arguments_of(const PointsView &points) {
  std::vector<Argument> arguments;
  arguments.reserve(points.cols());
  for (Index axis = 0; axis < points.cols(); ++axis)
    arguments.emplace_back(points.col(axis).data());
  return arguments;
}

inline Vector evaluate(const Evaluator &formula, const PointsView &points) {
  Vector values(points.rows());
  formula(arguments_of(points), points.rows(), std::array{values.data()});
  return values;
}

inline Eigen::Map<const Vector> as_vector(std::span<const double> values) {
  return {values.data(), static_cast<Index>(values.size())};
}

inline std::span<const double> as_span(const Vector &values) {
  return {values.data(), static_cast<std::size_t>(values.size())};
}

inline Matrix to_matrix(const Columns &columns) {
  Matrix matrix(columns.front().size(), columns.size());
  for (Index k = 0; k < matrix.cols(); ++k)
    matrix.col(k) = as_vector(columns[k]);
  return matrix;
}

inline Columns to_columns(const PointsView &matrix) {
  Columns columns;
  for (Index k = 0; k < matrix.cols(); ++k)
    columns.emplace_back(matrix.col(k).begin(), matrix.col(k).end());
  return columns;
}

/// All combinations of one coordinate from each axis; the first axis runs fastest.
inline Matrix tensor_points(const std::vector<Vector> &axes) {
  Index n_points = 1;
  for (const Vector &axis : axes)
    n_points *= axis.size();
  Matrix points(n_points, axes.size());
  Index run = 1;
  for (Index k = 0; k < points.cols(); ++k) {
    for (Index i = 0; i < n_points / run; ++i)
      points.col(k).segment(i * run, run).setConstant(axes[k][i % axes[k].size()]);
    run *= axes[k].size();
  }
  return points;
}

inline Matrix finite_or_zero(const Matrix &values) {
  return values.array().isFinite().select(values, 0);
}

/// Adds up the parts of a parallel sum, so that the bits do not depend on the threads.
template <class Part>
Part sum_in_order(const std::vector<Part> &parts) {
  Part sum = parts.front();
  for (std::size_t i = 1; i < parts.size(); ++i)
    sum += parts[i];
  return sum;
}

struct WeightedPoints {
  Matrix points;
  Vector weights;
};

inline WeightedPoints equally_weighted(Matrix points) {
  const Index n = points.rows();
  return {std::move(points), Vector::Constant(n, 1.0 / n)};
}

} // namespace rhoflow
