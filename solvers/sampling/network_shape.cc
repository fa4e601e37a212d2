#include "solvers/sampling/network_shape.h"

#include "solvers/formula/simd.h"
#include "solvers/problem/input_error.h"

#include <format>
#include <utility>

namespace rhoflow {
namespace {

constexpr double max_weights = 1e8;

/// Sums over the entries of a column that are not zero, taken from the first against cancellation.
struct ColumnSums {
  double count = 0, first = 0, sum = 0, square_sum = 0;

  void add(double value) {
    if (value == 0)
      return;
    first = count++ == 0 ? value : first;
    sum += value - first;
    square_sum += (value - first) * (value - first);
  }

  /// To mean 0 and variance 1. The scale is infinite for a constant column.
  NetworkShape::Scaling standardization(double n_rows) const {
    const double shift = (sum - (n_rows - count) * first) / n_rows;
    const double variance =
        (square_sum + (n_rows - count) * first * first) / n_rows - shift * shift;
    return {first + shift, variance > 0 ? 1 / std::sqrt(variance) : infinity};
  }
};

std::vector<ColumnSums> column_sums(const Examples &examples) {
  std::vector<ColumnSums> columns(examples.n_columns);
  for (const Examples::Block &block : examples.blocks) {
    for (std::size_t first = 0; first < block.dense.size(); first += block.n_dense_columns)
      for (std::size_t column = 0; column < block.n_dense_columns; ++column)
        columns[column].add(block.dense[first + column]);
    for (const Examples::Tile &tile : block.tiles)
      for (std::size_t k = 0; k < tile.values.size(); ++k)
        columns[tile.first_column + tile.columns[k]].add(tile.values[k]);
  }
  return columns;
}

} // namespace

NetworkShape::NetworkShape(const Regression &regression) : regression(regression) {
  const Examples &training = regression.training;
  std::vector<unsigned> widths = regression.hidden_layers;
  widths.push_back(1);
  double n_weights = 0;
  for (double before = std::max(training.n_columns, regression.test.n_columns);
       const unsigned width : widths)
    n_weights += std::exchange(before, width) * simd::round_up(width);
  if (n_weights > max_weights)
    throw InputError(
        keys::hidden_layers,
        std::format("on {} columns, these layers need room for {:.2g} weights, and the "
                    "limit is {:g}",
                    training.n_columns, n_weights, max_weights));

  const std::vector<ColumnSums> columns = column_sums(training);
  for (std::size_t column = 0; column < columns.size(); ++column) {
    const Scaling scaling =
        regression.standardize ? columns[column].standardization(training.n_rows()) : Scaling{};
    if (columns[column].count > 0 && std::isfinite(scaling.scale))
      inputs.push_back({column, scaling});
  }
  if (inputs.empty())
    throw InputError(keys::training_file, "no input varies from row to row");
  if (regression.standardize) {
    ColumnSums targets;
    for (const double value : training.targets)
      targets.add(value);
    target = targets.standardization(training.n_rows());
    if (!std::isfinite(target.scale))
      throw InputError(keys::training_file, "every row has the same target");
  }

  for (const unsigned width : widths) {
    layers.push_back(
        {layers.empty() ? inputs.size() : layers.back().n_outputs, width, n_parameters});
    n_parameters += (layers.back().n_inputs + 1) * width;
  }
}

std::vector<double> NetworkShape::initial_parameters(const RandomStream &random) const {
  std::vector<double> parameters(n_parameters);
  random.normal(0, parameters);
  for (const auto &[n_inputs, n_outputs, first] : layers)
    for (std::size_t k = 0; k < (n_inputs + 1) * n_outputs; ++k)
      parameters[first + k] *= k < n_outputs ? 0 : 1 / std::sqrt(n_inputs);
  return parameters;
}

std::vector<std::string> NetworkShape::parameter_names() const {
  std::vector<std::string> names;
  for (std::size_t layer = 0; layer < layers.size(); ++layer)
    for (std::size_t row = 0; row <= layers[layer].n_inputs; ++row)
      for (std::size_t unit = 1; unit <= layers[layer].n_outputs; ++unit)
        names.push_back(row == 0 ? std::format("b{}_{}", layer + 1, unit)
                                 : std::format("w{}_{}_{}", layer + 1,
                                               layer == 0 ? inputs[row - 1].column : row, unit));
  return names;
}

} // namespace rhoflow
