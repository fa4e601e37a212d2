#include "solvers/liouville/modes.h"
#include "solvers/numerics/resource_limits.h"

#include <numeric>
#include <queue>

namespace rhoflow {
namespace {

constexpr Index max_projected_rank = 256;
constexpr Index max_projected_rule_size = 1 << 14;

/// Merges nearby inputs into their centroids, until the mean squared distance that they are moved
/// is `accuracy` of their variance.
InputRule binned(const InputRule &rule, double accuracy) {
  struct Bin {
    std::span<Index> rows;
    double weight;
    Vector centre;
    Vector scatter; ///< Along each axis, as a share of the whole rule's.
    bool operator<(const Bin &other) const { return scatter.sum() < other.scatter.sum(); }
  };
  Vector scales = Vector::Ones(rule.inputs.cols());
  const auto bin_of = [&](std::span<Index> rows) {
    Bin bin{rows, 0, Vector::Zero(scales.size()), Vector::Zero(scales.size())};
    for (const Index row : rows) {
      bin.weight += rule.weights[row];
      bin.centre += rule.weights[row] * rule.inputs.row(row).transpose();
    }
    bin.centre /= bin.weight;
    for (const Index row : rows)
      bin.scatter +=
          rule.weights[row] * (rule.inputs.row(row).transpose() - bin.centre).cwiseAbs2();
    bin.scatter = bin.scatter.cwiseQuotient(scales);
    return bin;
  };
  std::vector<Index> order(rule.weights.size());
  std::ranges::iota(order, 0);
  scales = bin_of(order).scatter.cwiseMax(std::numeric_limits<double>::min());

  std::priority_queue<Bin> bins;
  bins.push(bin_of(order));
  double moved = bins.top().scatter.sum();
  while (moved > accuracy && std::ssize(bins) < max_projected_rule_size) {
    const Bin widest = bins.top();
    Index axis = 0;
    widest.scatter.maxCoeff(&axis);
    const auto upper = std::ranges::partition(
        widest.rows, [&](Index row) { return rule.inputs(row, axis) < widest.centre[axis]; });
    if (upper.empty() || upper.size() == widest.rows.size())
      break;
    bins.pop();
    moved -= widest.scatter.sum();
    for (const Bin &half :
         {bin_of(widest.rows.first(widest.rows.size() - upper.size())), bin_of(upper)}) {
      moved += half.scatter.sum();
      bins.push(half);
    }
  }

  InputRule merged{Matrix(bins.size(), scales.size()), Vector(bins.size()),
                   Vector::Zero(bins.size()),          std::max(rule.error, moved),
                   Vector::Zero(bins.size()),          rule.unresolved};
  for (Index i = 0; !bins.empty(); ++i, bins.pop()) {
    const Bin &bin = bins.top();
    merged.inputs.row(i) = bin.centre;
    merged.weights[i] = bin.weight;
    for (const Index row : bin.rows)
      merged.targets[i] += rule.weights[row] / bin.weight * rule.targets[row];
    for (const Index row : bin.rows)
      merged.scatter[i] +=
          rule.weights[row] / bin.weight * std::pow(rule.targets[row] - merged.targets[i], 2);
  }
  return merged;
}

/// Appends the part of `column` that is new to the orthonormal `basis`, if there is any.
void extend(Matrix &basis, Vector column) {
  const double size = column.norm();
  for (int pass = 0; pass < 2; ++pass)
    column -= basis * (basis.transpose() * column);
  if (column.norm() > 1e-10 * size) {
    basis.conservativeResize(Eigen::NoChange, basis.cols() + 1);
    basis.rightCols(1) = column.normalized();
  }
}

} // namespace

/// The target is the first function, so the only error is the product of what the basis misses of
/// a unit and of the output. The others come from block power iterations on a sample of units.
Modes projected_modes(const MeanFieldModel &model, const Matrix &y, double accuracy) {
  // Units stick to the kinks of a coarse rule. With one input, a fine one costs little.
  const double rule_accuracy = model.problem.inputs.size() == 1 ? accuracy / 64 : accuracy;
  InputRule rule = model.input_rule(y, rule_accuracy, max_projected_rule_size);
  const double target_square = rule.weights.dot(rule.targets.cwiseAbs2());
  if (!model.input_density && rule.weights.size() > max_projected_rank)
    rule = binned(rule, rule_accuracy / 8);

  const Vector roots = rule.weights.cwiseSqrt();
  const Vector target = roots.cwiseProduct(rule.targets);

  Matrix basis(roots.size(), 0);
  double missed = 0;
  if (roots.size() <= 32)
    basis.setIdentity(roots.size(), roots.size());
  else {
    constexpr Index block = 12;
    Matrix rest = roots.asDiagonal() *
                  finite_or_zero(model.unit.values(y.topRows(3 * max_projected_rank), rule.inputs))
                      .transpose();
    const double whole = rest.squaredNorm();
    extend(basis, target);
    for (Index n_removed = 0, round = 0; round == 0 || n_removed < basis.cols(); ++round) {
      break_if_overdue();
      const auto fresh = basis.rightCols(basis.cols() - n_removed);
      rest -= fresh * (fresh.transpose() * rest).eval();
      n_removed = basis.cols();
      missed = rest.squaredNorm() / whole;
      if (missed <= accuracy / 8 || n_removed >= max_projected_rank)
        break;
      const Matrix leading =
          rest *
          (rest.transpose() * rest.middleCols(round * block % (3 * max_projected_rank), block))
              .eval();
      for (const auto &column : leading.colwise())
        extend(basis, column);
    }
  }

  Modes modes{model.unit, std::make_shared<const InputRule>(rule)};
  modes.skeleton = rule.inputs;
  modes.from_skeleton = basis.transpose() * roots.asDiagonal();
  modes.target = basis.transpose() * target;
  modes.least_loss = std::max(0.0, target_square - modes.target.squaredNorm()) / 2;
  modes.error = std::max({missed, accuracy, rule.error});
  modes.input_functions = [functions = Matrix(roots.cwiseInverse().asDiagonal() * basis)](
                              const std::vector<Index> &rows) -> Matrix {
    return functions(rows, Eigen::all);
  };
  return modes;
}

} // namespace rhoflow
