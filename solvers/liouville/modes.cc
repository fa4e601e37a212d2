#include "solvers/liouville/modes.h"

#include "solvers/numerics/cross_approximation.h"
#include "solvers/numerics/parallel.h"

#include <Eigen/Cholesky>

#include <map>
#include <numeric>

namespace rhoflow {
namespace {

constexpr Index max_rank = 768;
/// A fit is trusted on other inputs and units only if it saw this many times its rank.
constexpr Index oversampling = 3;
constexpr std::size_t rows_per_chunk = 2048;

/// About `n` rows, drawn by the square root of their weight, each with its chance of being drawn.
std::map<Index, double> sample_rows(const InputRule &rule, Index n) {
  const Vector roots = rule.weights.cwiseSqrt();
  const double scale = rule.weights.size() <= 2 * n ? infinity : n / roots.sum();
  std::map<Index, double> chances;
  // Golden-ratio thresholds avoid falling in step with the rows of a product rule.
  for (Index i = 0; i < roots.size(); ++i)
    if (std::fmod(i * 0.6180339887498949, 1.0) < scale * roots[i])
      chances[i] = std::min(1.0, scale * roots[i]);
  return chances;
}

Matrix finite_or_zero(const Matrix &values) {
  return values.array().isFinite().select(values, 0);
}

} // namespace

Modes::Modes(const MeanFieldModel &model, const Matrix &y, double accuracy)
    : unit(model.unit), rule(model.input_rule(y, accuracy)) {
  const Index n_rows = rule.weights.size();
  std::map<Index, double> outliers;
  Index n_samples = 256;
  for (int repairs = 0;;) {
    auto chances = sample_rows(rule, n_samples);
    chances.insert(outliers.begin(), outliers.end());
    std::vector<Index> rows;
    std::vector<double> weights;
    for (const auto &[row, chance] : chances) {
      rows.push_back(row);
      weights.push_back(rule.weights[row] / chance);
    }
    fit(y.topRows(std::min(n_samples, y.rows())), rows, as_vector(weights), accuracy);
    if (error > accuracy && oversampling * (size() + 1) > n_samples && size() < max_rank) {
      n_samples = std::min(3 * n_samples, oversampling * max_rank);
      continue;
    }
    if (static_cast<Index>(rows.size()) == n_rows)
      break;

    // Inputs far from the sampled ones, such as outliers in data, join the sample.
    const Vector misfits = misfit_by_input(y.bottomRows(16)).cwiseProduct(rule.weights);
    if (misfits.sum() <= 10 * std::max(error, accuracy) || ++repairs > 3) {
      error = std::max(error, misfits.sum() / 10);
      break;
    }
    std::vector<Index> order(n_rows);
    std::iota(order.begin(), order.end(), 0);
    const auto worst = order.begin() + std::min<Index>(64, n_rows);
    std::ranges::partial_sort(order, worst, std::greater(), [&](Index i) { return misfits[i]; });
    std::for_each(order.begin(), worst, [&](Index row) { outliers[row] = 1; });
  }
  error = std::max({error, accuracy, rule.error});
  orthonormalise();
}

void Modes::fit(const Matrix &y, const std::vector<Index> &rows, const Vector &weights,
                double accuracy) {
  const Matrix inputs = rule.inputs(rows, Eigen::all);
  const Vector roots = weights.cwiseSqrt();
  Matrix sample = roots.asDiagonal() * finite_or_zero(unit.values(y, inputs)).transpose();
  const double unit_size = (roots.transpose() * sample.cwiseAbs()).mean();
  // On a handful of inputs, compression would save nothing.
  const double tolerance = rows.size() <= 16 ? 0 : accuracy * unit_size;
  const CrossApproximation cross = cross_approximation(std::move(sample), roots, tolerance,
                                                       std::min(max_rank, y.rows() / oversampling));
  error = cross.residual / unit_size;
  skeleton = inputs(cross.rows, Eigen::all);
  pivot_units = y(cross.columns, Eigen::all);
  pivot_factors = cross.factors;
  from_skeleton = roots(cross.rows).asDiagonal();
  pivot_factors.triangularView<Eigen::UnitLower>().solveInPlace(from_skeleton);
  gram_factor.resize(0, 0);
  target.resize(skeleton.rows());
}

void Modes::orthonormalise() {
  const std::size_t chunk_size = std::max<std::size_t>(rows_per_chunk, rule.weights.size() / 16);
  std::vector<Matrix> parts(n_chunks(rule.weights.size(), chunk_size));
  for_each_chunk(rule.weights.size(), chunk_size, [&](const Chunk &chunk) {
    Matrix &products = parts[chunk.index] = Matrix::Zero(size() + 1, size() + 1);
    for (std::size_t done = 0; done < chunk.size; done += rows_per_chunk) {
      const auto rows =
          Eigen::seqN(chunk.first + done, std::min(rows_per_chunk, chunk.size - done));
      Matrix values(rows.size(), size() + 1);
      values << input_functions(rule.inputs(rows, Eigen::all)), rule.targets(rows);
      values.array().colwise() *= rule.weights(rows).array().sqrt();
      products.noalias() += values.transpose() * values;
    }
  });
  const Matrix products =
      std::accumulate(parts.begin() + 1, parts.end(), parts[0],
                      [](const Matrix &a, const Matrix &b) -> Matrix { return a + b; });
  gram_factor = products.topLeftCorner(size(), size()).llt().matrixU();
  from_skeleton = gram_factor * from_skeleton;
  Matrix moments = products.col(size()).head(size());
  gram_factor.transpose().triangularView<Eigen::Lower>().solveInPlace(moments);
  target = moments;
  least_loss = std::max(0.0, products(size(), size()) - target.squaredNorm()) / 2;
}

Matrix Modes::input_functions(const PointsView &x) const {
  Matrix functions = finite_or_zero(unit.values(pivot_units, x)).transpose();
  for (const Matrix *factor : {&pivot_factors, &gram_factor})
    if (factor->size() > 0)
      factor->triangularView<Eigen::Upper>().solveInPlace<Eigen::OnTheRight>(functions);
  return functions;
}

Matrix Modes::values(const PointsView &y) const {
  return unit.values(y, skeleton) * from_skeleton.transpose();
}

std::vector<Matrix> Modes::values_and_gradient(const PointsView &y) const {
  std::vector<Matrix> tables = unit.values_and_gradient(y, skeleton);
  for (Matrix &table : tables)
    table = table * from_skeleton.transpose();
  return tables;
}

Vector Modes::misfit_by_input(const PointsView &y) const {
  const Matrix coefficients = finite_or_zero(values(y)).transpose();
  Vector misfits(rule.weights.size());
  Vector sizes(rule.weights.size());
  for_each_chunk(misfits.size(), rows_per_chunk, [&](const Chunk &chunk) {
    const auto x = rule.inputs.middleRows(chunk.first, chunk.size);
    const Matrix exact = finite_or_zero(unit.values(y, x)).transpose();
    const Matrix expanded = input_functions(x) * coefficients;
    sizes.segment(chunk.first, chunk.size) = exact.cwiseAbs().rowwise().sum();
    misfits.segment(chunk.first, chunk.size) = (exact - expanded).cwiseAbs().rowwise().sum();
  });
  return misfits / (sizes.dot(rule.weights) + std::numeric_limits<double>::min());
}

double Modes::misfit(const PointsView &y) const {
  return misfit_by_input(y).dot(rule.weights);
}

} // namespace rhoflow
