#include "solvers/liouville/gauss_cell.h"

#include "solvers/analysis/bounds.h"
#include "solvers/numerics/element_tables.h"

namespace rhoflow::gauss_cell {

WeightedPoints rule(const Box &box) {
  const ElementTable gauss = gauss_element(n_nodes - 1);
  const Index n_points = size(box.size());
  WeightedPoints rule{Matrix(n_points, box.size()), Vector::Ones(n_points)};
  for (Index axis = 0, stride = 1; axis < rule.points.cols(); ++axis, stride *= n_nodes)
    for (Index i = 0, run = 0; i < n_points; ++run)
      for (const Index end = i + stride; i < end; ++i) {
        rule.points(i, axis) = box[axis].at(gauss.nodes[run % n_nodes]);
        rule.weights[i] *= box[axis].width() * gauss.weights[run % n_nodes];
      }
  return rule;
}

double variation(const VectorView &values, unsigned axis) {
  double sum = 0;
  for_each_line(values, axis, [&](const auto &line) { sum += line.maxCoeff() - line.minCoeff(); });
  return sum * n_nodes / values.size();
}

Tail::Tail(const VectorView &values, unsigned axis) {
  using Table = Eigen::Matrix<double, 4, n_nodes>;
  static const Table table = Table::NullaryExpr([](Index row, Index i) {
    const ElementTable gauss = gauss_element(n_nodes - 1);
    const Index k = n_nodes - 4 + row;
    return std::sqrt(2 * k + 1.0) * std::legendre(k, 2 * gauss.nodes[i] - 1) * gauss.weights[i];
  });
  Eigen::Vector4d sums = Eigen::Vector4d::Zero();
  for_each_line(values, axis, [&](const auto &line) { sums += (table * line).cwiseAbs(); });
  // Coefficients are taken in pairs, since symmetry removes every other one.
  last = sums.tail(2).sum() * n_nodes / values.size();
  rate = last > 0 ? std::min(1.0, 2 * sums.tail(2).sum() / sums.head(2).sum()) : 0;
}

Eigen::Matrix<double, n_nodes, 1> basis(double position) {
  static const std::span<const double> nodes = gauss_element(n_nodes - 1).nodes;
  Eigen::Matrix<double, n_nodes, 1> values;
  for (Index i = 0; i < n_nodes; ++i) {
    double above = 1;
    double below = 1;
    for (Index j = 0; j < n_nodes; ++j)
      if (j != i) {
        above *= position - nodes[j];
        below *= nodes[i] - nodes[j];
      }
    values[i] = above / below;
  }
  return values;
}

Box without_faces(Box box) {
  for (Interval &side : box) {
    const double sliver =
        std::min(1e-13 * side.width() + 0x1p-50 * magnitude(side).upper, side.width() / 64);
    side = {side.lower + sliver, side.upper - sliver};
  }
  return box;
}

} // namespace rhoflow::gauss_cell
