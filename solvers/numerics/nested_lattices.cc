#include "solvers/numerics/nested_lattices.h"

namespace rhoflow {
namespace {

constexpr Index n_cells = JumpMap::n_cells;
constexpr Index fewest_coarse_points = 2048;
constexpr int max_depth = 3;

/// table(i + by, j), periodically.
Matrix rolled(const Matrix &table, Index by) {
  const Index shift = (by + n_cells) % n_cells;
  Matrix result(n_cells, table.cols());
  result << table.bottomRows(n_cells - shift), table.topRows(shift);
  return result;
}

/// By a Gaussian that is cut off at 2.5 standard deviations; then transposed.
Matrix blurred_down(const Matrix &table, double deviation) {
  const auto reach = static_cast<Index>(2.5 * deviation);
  Matrix sum = Matrix::Zero(n_cells, n_cells);
  double total = 0;
  for (Index by = -reach; by <= reach; ++by) {
    const double weight = std::exp(-0.5 * std::pow(by / deviation, 2)) - std::exp(-0.5 * 2.5 * 2.5);
    sum += weight * rolled(table, by);
    total += weight;
  }
  return sum.transpose() / total;
}

/// What the samples along a curve of about the square's width exceed.
double large_value(const Matrix &roughness) {
  Vector sorted = roughness.reshaped();
  std::ranges::nth_element(sorted, sorted.begin() + n_cells, std::greater());
  return sorted[n_cells];
}

} // namespace

Matrix JumpMap::sample_points() {
  const Vector line = Vector::LinSpaced(n_cells, 0.5, n_cells - 0.5) / n_cells;
  return tensor_points({line, line});
}

JumpMap::JumpMap(Matrix samples) : samples(std::move(samples)) {}

Matrix JumpMap::roughness(Index stride) const {
  Matrix largest = Matrix::Zero(n_cells, n_cells);
  for (const auto &column : samples.colwise()) {
    const auto table = column.reshaped(n_cells, n_cells);
    for (Index j = 0; j < n_cells; ++j) {
      const Index left = (j + n_cells - stride) % n_cells;
      const Index right = (j + stride) % n_cells;
      for (Index i = 0; i < n_cells; ++i) {
        const double below = table(i >= stride ? i - stride : i - stride + n_cells, j);
        const double above = table(i + stride < n_cells ? i + stride : i + stride - n_cells, j);
        largest(i, j) = std::max({largest(i, j), std::abs(below - 2 * table(i, j) + above),
                                  std::abs(table(i, left) - 2 * table(i, j) + table(i, right))});
      }
    }
  }
  return largest;
}

/// Doubling the stride multiplies the second differences of a smooth function by four.
bool JumpMap::has_jumps() const {
  return large_value(roughness(2)) < 2.5 * large_value(roughness(1));
}

Vector JumpMap::cutoff(double spacing, double share) const {
  const double in_cells = spacing * n_cells;
  const Matrix rough = roughness(std::max(1L, std::lround(in_cells)));
  const Matrix mask = (rough.array() > share * large_value(rough)).cast<double>();
  const double deviation =
      std::max(0.1, std::sqrt(std::max(0.0, 0.36 * in_cells * in_cells - 1.0 / 3)));
  const Matrix smooth = blurred_down(blurred_down(mask, deviation), deviation);
  // Coefficient k belongs to sample k - 1.
  const auto wrapped = Eigen::ArrayXi::LinSpaced(n_cells + 3, n_cells - 1, 2 * n_cells + 1)
                           .unaryExpr([](int k) { return k % int{n_cells}; })
                           .eval();
  return Matrix(smooth(wrapped, wrapped)).reshaped();
}

NestedLattices::NestedLattices(Index n_finest, unsigned dimension, const JumpMap *jumps) {
  int depth = 0;
  while (jumps && depth < max_depth && (n_finest >> 2 * (depth + 1)) >= fewest_coarse_points)
    ++depth;
  for (; depth >= 0; --depth) {
    const Index n_points = n_finest >> 2 * depth;
    lattices.emplace_back(n_points, dimension);
    // The error from a jump falls as the number of points to the power 3/4.
    if (depth > 0)
      cutoffs.push_back(jumps->cutoff(1 / std::sqrt(n_points), 0.6 * std::pow(4, -0.75 * depth)));
  }
}

WeightedPoints NestedLattices::points(std::size_t replica) const {
  const SplineGrid::Axis axis{{0.5 / n_cells, 1 + 0.5 / n_cells}, n_cells, true};
  const SplineGrid grid({axis, axis});
  WeightedPoints rule;
  for (std::size_t level = 0; level < lattices.size(); ++level) {
    Matrix points = lattices[level].replica(level, replica);
    Vector weights = Vector::Constant(points.rows(), 1.0 / points.rows());
    for (std::size_t k = 0; k <= level && k < cutoffs.size(); ++k) {
      Matrix jet = Matrix::Zero(points.rows(), 3);
      std::vector<Index> kept;
      grid.gather(cutoffs[k], points, jet, kept);
      kept.clear();
      for (Index i = 0; i < points.rows(); ++i) {
        // Trimming the cutoff's tails saves many points of little weight.
        const double passed = std::clamp((jet(i, 2) - 0.02) / 0.92, 0.0, 1.0);
        weights[i] *= k < level ? passed : 1 - passed;
        if (weights[i] > 0)
          kept.push_back(i);
      }
      points = Matrix(points(kept, Eigen::all));
      weights = Vector(weights(kept));
    }
    const Index n_before = rule.weights.size();
    rule.points.conservativeResize(n_before + points.rows(), points.cols());
    rule.weights.conservativeResize(n_before + points.rows());
    rule.points.bottomRows(points.rows()) = points;
    rule.weights.tail(points.rows()) = weights;
  }
  return rule;
}

} // namespace rhoflow
