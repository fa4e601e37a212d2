#include "solvers/liouville/modes.h"
#include "solvers/numerics/cross_approximation.h"
#include "solvers/numerics/parallel.h"

#include <Eigen/Cholesky>

#include <map>
#include <numeric>

namespace rhoflow {
namespace {

constexpr Index max_rank = 512;
/// A fit is trusted on other inputs and units only if it saw this many times its rank.
constexpr Index oversampling = 3;
constexpr Index max_rule_size = 1 << 19;
constexpr std::size_t rows_per_chunk = 2048;

/// Rows of a rule, each with its chance of having been drawn.
using RowSample = std::map<Index, double>;

/// About `n` rows, drawn by the square root of their weight.
RowSample sample_rows(const InputRule &rule, Index n) {
  const Vector roots = rule.weights.cwiseSqrt();
  const double scale = rule.weights.size() <= 2 * n ? infinity : n / roots.sum();
  RowSample chances;
  // Golden-ratio thresholds avoid falling in step with the rows of a product rule.
  double threshold = 0;
  for (Index i = 0; i < roots.size(); ++i) {
    if (threshold < scale * roots[i])
      chances[i] = std::min(1.0, scale * roots[i]);
    threshold += threshold < 0.3819660112501051 ? 0.6180339887498949 : -0.3819660112501051;
  }
  return chances;
}

/// phi(x, y) = functions(x) * from_skeleton * phi(skeleton, y), where the functions are
/// combinations of the units at some pivots.
class Interpolation {
public:
  Interpolation(const Unit &unit, const InputRule &rule, const RowSample &sample, const Matrix &y,
                double accuracy)
      : unit(&unit) {
    Matrix inputs(sample.size(), rule.inputs.cols());
    Vector roots(sample.size());
    for (Index i = 0; const auto &[row, chance] : sample) {
      inputs.row(i) = rule.inputs.row(row);
      roots[i++] = std::sqrt(rule.weights[row] / chance);
    }
    Matrix values = roots.asDiagonal() * finite_or_zero(unit.values(y, inputs)).transpose();
    const double unit_size = (roots.transpose() * values.cwiseAbs()).mean();
    // On a handful of inputs, compression would save nothing.
    const double tolerance = sample.size() <= 16 ? 0 : accuracy * unit_size;
    const CrossApproximation cross = cross_approximation(
        std::move(values), roots, tolerance, std::min(max_rank, y.rows() / oversampling));
    error = cross.residual / unit_size;
    skeleton = inputs(cross.rows, Eigen::all);
    pivots = y(cross.columns, Eigen::all);
    factors = cross.factors;
    from_skeleton = roots(cross.rows).asDiagonal();
    factors.triangularView<Eigen::UnitLower>().solveInPlace(from_skeleton);
  }

  Index rank() const { return skeleton.rows(); }

  Matrix functions(const PointsView &x) const {
    Matrix values = finite_or_zero(unit->values(pivots, x)).transpose();
    factors.triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(values);
    return values;
  }

  /// What each input adds to the mean error of the units at `y`, relative to their size.
  Vector misfits(const InputRule &rule, const PointsView &y) const {
    const Matrix coefficients =
        from_skeleton * finite_or_zero(unit->values(y, skeleton)).transpose();
    Vector misfits(rule.weights.size());
    Vector sizes(rule.weights.size());
    for_each_chunk(misfits.size(), rows_per_chunk, [&](const Chunk &chunk) {
      const auto x = rule.inputs.middleRows(chunk.first, chunk.size);
      const Matrix exact = finite_or_zero(unit->values(y, x)).transpose();
      const Matrix expanded = functions(x) * coefficients;
      sizes.segment(chunk.first, chunk.size) = exact.cwiseAbs().rowwise().sum();
      misfits.segment(chunk.first, chunk.size) = (exact - expanded).cwiseAbs().rowwise().sum();
    });
    return misfits.cwiseProduct(rule.weights) /
           (sizes.dot(rule.weights) + std::numeric_limits<double>::min());
  }

  /// The integrals of all products of the functions and, last, the target.
  Matrix products(const InputRule &rule) const {
    const std::size_t chunk_size = std::max<std::size_t>(rows_per_chunk, rule.weights.size() / 16);
    std::vector<Matrix> parts(n_chunks(rule.weights.size(), chunk_size),
                              Matrix::Zero(rank() + 1, rank() + 1));
    for_each_chunk(rule.weights.size(), chunk_size, [&](const Chunk &chunk) {
      for (std::size_t done = 0; done < chunk.size; done += rows_per_chunk) {
        const Index first = chunk.first + done;
        const Index n = std::min(rows_per_chunk, chunk.size - done);
        Matrix values(n, rank() + 1);
        values << functions(rule.inputs.middleRows(first, n)), rule.targets.segment(first, n);
        values.array().colwise() *= rule.weights.segment(first, n).array().sqrt();
        parts[chunk.index].noalias() += values.transpose() * values;
      }
    });
    return sum_in_order(parts);
  }

  Matrix skeleton;
  Matrix from_skeleton;
  double error;

private:
  const Unit *unit;
  Matrix pivots;
  Matrix factors;
};

/// Fits on a sample of the inputs, which grows until the fit holds on all of them.
Interpolation fit(const Unit &unit, const InputRule &rule, const Matrix &y, double accuracy) {
  const Index n_rows = rule.weights.size();
  RowSample outliers;
  Index n_samples = 192;
  for (int repairs = 0;;) {
    RowSample sample = sample_rows(rule, n_samples);
    sample.insert(outliers.begin(), outliers.end());
    Interpolation fitted(unit, rule, sample, y.topRows(std::min(n_samples, y.rows())), accuracy);
    if (fitted.error > accuracy && oversampling * (fitted.rank() + 1) > n_samples &&
        fitted.rank() < max_rank) {
      n_samples = std::min(2 * n_samples, oversampling * max_rank);
      continue;
    }
    if (std::ssize(sample) == n_rows)
      return fitted;

    const Vector misfits = fitted.misfits(rule, y.bottomRows(16));
    if (misfits.sum() <= 10 * std::max(fitted.error, accuracy) || ++repairs > 3) {
      fitted.error = std::max(fitted.error, misfits.sum() / 10);
      return fitted;
    }
    std::vector<Index> order(n_rows);
    std::ranges::iota(order, 0);
    const auto worst = order.begin() + std::min<Index>(64, n_rows);
    std::ranges::partial_sort(order, worst, std::greater(), [&](Index i) { return misfits[i]; });
    std::for_each(order.begin(), worst, [&](Index row) { outliers[row] = 1; });
  }
}

} // namespace

Modes interpolated_modes(const MeanFieldModel &model, const Matrix &y, double accuracy) {
  const auto rule = std::make_shared<const InputRule>(model.input_rule(y, accuracy, max_rule_size));
  Modes modes{model.unit, rule};
  const Interpolation fitted = fit(model.unit, *rule, y, accuracy);
  const Index rank = fitted.rank();
  const Matrix products = fitted.products(*rule);
  const Matrix root = products.topLeftCorner(rank, rank).llt().matrixL();
  Matrix target = products.topRightCorner(rank, 1);
  root.triangularView<Eigen::Lower>().solveInPlace(target);

  modes.skeleton = fitted.skeleton;
  modes.from_skeleton = root.transpose() * fitted.from_skeleton;
  modes.target = target;
  modes.least_loss = std::max(0.0, products(rank, rank) - target.squaredNorm()) / 2;
  modes.error = std::max({fitted.error, accuracy, rule->error});
  modes.input_functions = [fitted, root, rule](const std::vector<Index> &rows) -> Matrix {
    Matrix functions = fitted.functions(rule->inputs(rows, Eigen::all)).transpose();
    root.triangularView<Eigen::Lower>().solveInPlace(functions);
    return functions.transpose();
  };
  return modes;
}

} // namespace rhoflow
