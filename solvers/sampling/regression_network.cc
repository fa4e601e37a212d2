#include "solvers/sampling/regression_network.h"

#include "solvers/formula/simd.h"
#include "solvers/numerics/parallel.h"
#include "solvers/sampling/products.h"

#include <numeric>

namespace rhoflow {
namespace {

/// This many rows go forward and back through all layers while they are in the cache.
constexpr std::size_t panel_rows = 64;
constexpr std::size_t max_row_groups = 32;

products::Strided dense_rows(const Examples::Block &block, std::size_t first, std::size_t n) {
  const std::size_t n_columns = block.n_dense_columns;
  return {block.dense.data() + first * n_columns, n, n_columns, n_columns, 1};
}

bool is_sparse(const Examples::Block &block) {
  return block.n_dense_columns == 0;
}

} // namespace

RegressionNetwork::RegressionNetwork(const NetworkShape &shape) : shape(shape) {
  const Examples &training = shape.regression.training;
  const Examples &test = shape.regression.test;
  for (const NetworkShape::Layer &layer : shape.layers)
    layers.push_back(
        {layers.empty() ? std::max(training.n_columns, test.n_columns) : layer.n_inputs,
         simd::round_up(layer.n_outputs, simd::n_lanes()), 0});
  std::size_t size = 0;
  for (std::size_t k = layers.size(); k-- > 0;) {
    layers[k].first = size;
    size += (layers[k].n_inputs + 1) * layers[k].width;
    zeros.resize(std::max(zeros.size(), layers[k].width));
    if (k > 0)
      layers[k].transposed.resize(shape.layers[k].n_outputs * layers[k - 1].width);
  }
  weights.resize(size);

  std::size_t n_dense_columns = 0;
  for (const Examples::Block &block : training.blocks)
    n_dense_columns = std::max(n_dense_columns, block.n_dense_columns);
  task_gradient_size = layers[0].first + (n_dense_columns + 1) * layers[0].width;
  constexpr std::size_t max_task_numbers = 1 << 24;
  tasks.resize(std::min({max_row_groups, std::max(training.blocks.size(), test.blocks.size()),
                         1 + max_task_numbers / task_gradient_size}));
  for (Task &task : tasks) {
    for (const Packed &layer : layers)
      task.outputs.emplace_back(panel_rows * layer.width);
    task.errors = task.outputs;
  }
  for (const Examples *examples : {&training, &test})
    if (std::ranges::any_of(examples->blocks, is_sparse))
      sparse_rows.resize(std::max(sparse_rows.size(), examples->n_rows() * layers[0].width));
}

/// The scaling of the inputs goes into the first layer's weights and biases.
void RegressionNetwork::pack(const double *parameters) {
  for (std::size_t k = 0; k < layers.size(); ++k) {
    const auto [n_inputs, n_outputs, first] = shape.layers[k];
    double *const biases = &weights[layers[k].first];
    std::copy_n(parameters + first, n_outputs, biases);
    for (std::size_t i = 0; i < n_inputs; ++i) {
      const auto [row, scaling] = k == 0 ? shape.inputs[i] : NetworkShape::Input{i, {}};
      const double *const from = parameters + first + (i + 1) * n_outputs;
      double *const to = biases + (row + 1) * layers[k].width;
      for (std::size_t j = 0; j < n_outputs; ++j) {
        to[j] = from[j] * scaling.scale;
        biases[j] -= to[j] * scaling.shift;
      }
      for (std::size_t j = 0; j < n_outputs && k > 0; ++j)
        layers[k].transposed[j * layers[k - 1].width + i] = from[j];
    }
  }
}

void RegressionNetwork::unpack_gradient(const double *parameters, double *gradient) const {
  const double precision = shape.regression.prior_precision;
  for (std::size_t k = 0; k < layers.size(); ++k) {
    const auto [n_inputs, n_outputs, first] = shape.layers[k];
    const double *const by_biases = &packed_gradient[layers[k].first];
    for (std::size_t j = 0; j < n_outputs; ++j)
      gradient[first + j] = by_biases[j] + precision * parameters[first + j];
    for (std::size_t i = 0; i < n_inputs; ++i) {
      const auto [row, scaling] = k == 0 ? shape.inputs[i] : NetworkShape::Input{i, {}};
      const double *const from = by_biases + (row + 1) * layers[k].width;
      for (std::size_t j = 0, to = first + (i + 1) * n_outputs; j < n_outputs; ++j, ++to)
        gradient[to] =
            (from[j] - scaling.shift * by_biases[j]) * scaling.scale + precision * parameters[to];
    }
  }
}

void RegressionNetwork::forward(const Panel &panel, Task &task) {
  for (std::size_t k = 0; k < layers.size(); ++k) {
    const Packed &layer = layers[k];
    const double *const biases = &weights[layer.first];
    double *const outputs = task.outputs[k].data();
    const std::size_t size = panel.size * layer.width;
    if (k == 0 && is_sparse(panel.block))
      std::copy_n(&sparse_rows[panel.row * layer.width], size, outputs);
    else
      products::set(outputs,
                    k == 0 ? dense_rows(panel.block, panel.row_in_block, panel.size)
                           : products::Strided{task.outputs[k - 1].data(), panel.size,
                                               layer.n_inputs, layers[k - 1].width, 1},
                    biases + layer.width, layer.width, biases);
    if (k + 1 < layers.size())
      simd::dispatch([=](auto) {
        for (std::size_t i = 0; i < size; ++i)
          outputs[i] = outputs[i] < 0 ? 0 : outputs[i];
      });
  }
}

/// Starts from the residuals in the last layer's errors. A ReLU at its kink counts as flat.
void RegressionNetwork::backward(const Panel &panel, Task &task) {
  static constexpr double one = 1;
  for (std::size_t k = layers.size(); k-- > 0;) {
    const Packed &layer = layers[k];
    const double *const errors = task.errors[k].data();
    double *const by_biases = &task.gradient[layer.first];
    double *const by_weights = by_biases + layer.width;
    products::add(by_biases, {&one, 1, panel.size, 0, 0}, errors, layer.width);
    if (k == 0 && is_sparse(panel.block))
      std::copy_n(errors, panel.size * layer.width, &sparse_rows[panel.row * layer.width]);
    else if (k == 0)
      products::add(by_weights,
                    dense_rows(panel.block, panel.row_in_block, panel.size).transposed(), errors,
                    layer.width);
    else {
      const std::size_t width = layers[k - 1].width;
      const double *const inputs = task.outputs[k - 1].data();
      double *const earlier = task.errors[k - 1].data();
      products::add(by_weights, {inputs, layer.n_inputs, panel.size, 1, width}, errors,
                    layer.width);
      products::set(earlier, {errors, panel.size, shape.layers[k].n_outputs, layer.width, 1},
                    layer.transposed.data(), width, zeros.data());
      simd::dispatch([=, size = panel.size * width](auto) {
#pragma omp simd
        for (std::size_t i = 0; i < size; ++i) {
          const double error = earlier[i];
          earlier[i] = inputs[i] > 0 ? error : 0;
        }
      });
    }
  }
}

/// Calls `after_panel(panel, task)` when a panel's outputs are in `task`.
template <class Action>
void RegressionNetwork::run_forward(const Examples &examples, const Action &after_panel) {
  const std::size_t width = layers[0].width;
  const double *const biases = &weights[layers[0].first];
  parallel_for(tasks.size(), [&](std::size_t index) {
    for (std::size_t k = index; k < examples.blocks.size(); k += tasks.size()) {
      const Examples::Block &block = examples.blocks[k];
      const std::size_t first = k * Examples::block_rows;
      for (std::size_t row = 0; row < block.n_rows && is_sparse(block); ++row)
        std::copy_n(biases, width, &sparse_rows[(first + row) * width]);
      for (const Examples::Tile &tile : block.tiles)
        products::add(&sparse_rows[first * width], tile, biases + width, width);
      for (std::size_t row = 0; row < block.n_rows; row += panel_rows) {
        const Panel panel{block, row, first + row, std::min(panel_rows, block.n_rows - row)};
        forward(panel, tasks[index]);
        after_panel(panel, tasks[index]);
      }
    }
  });
}

/// Each thread takes some columns through all blocks, so none needs a gradient of its own.
void RegressionNetwork::add_sparse_gradient() {
  const Examples &training = shape.regression.training;
  const std::size_t width = layers[0].width;
  for_each_chunk(training.n_columns, Examples::tile_columns, [&](const Chunk &columns) {
    for (std::size_t k = 0; k < training.blocks.size(); ++k)
      for (const Examples::Tile &tile : std::ranges::equal_range(
               training.blocks[k].tiles, columns.first, {}, &Examples::Tile::first_column))
        products::add_transposed(&packed_gradient[layers[0].first + width], tile,
                                 &sparse_rows[k * Examples::block_rows * width], width);
  });
}

void RegressionNetwork::evaluate(const double *parameters, std::size_t /*n*/, double *value,
                                 double *gradient) {
  const Examples &training = shape.regression.training;
  pack(parameters);
  for (Task &task : tasks) {
    task.squared_error = 0;
    task.gradient.assign(gradient ? task_gradient_size : 0, 0);
  }
  run_forward(training, [&](const Panel &panel, Task &task) {
    double squared_error = 0;
    for (std::size_t i = 0, at = 0; i < panel.size; ++i, at += layers.back().width) {
      const double wanted =
          (training.targets[panel.row + i] - shape.target.shift) * shape.target.scale;
      const double residual = task.errors.back()[at] = task.outputs.back()[at] - wanted;
      squared_error += residual * residual;
    }
    task.squared_error += squared_error;
    if (gradient)
      backward(panel, task);
  });

  if (value) {
    *value = shape.regression.prior_precision / 2 *
             std::transform_reduce(parameters, parameters + shape.n_parameters, parameters, 0.0);
    for (const Task &task : tasks)
      *value += task.squared_error / 2;
  }
  if (gradient) {
    packed_gradient.assign(weights.size(), 0);
    for (const Task &task : tasks)
      std::ranges::transform(task.gradient, packed_gradient, packed_gradient.begin(), std::plus());
    add_sparse_gradient();
    unpack_gradient(parameters, gradient);
  }
}

std::vector<double> RegressionNetwork::predict(const double *parameters, const Examples &examples) {
  std::vector<double> predictions(examples.n_rows());
  pack(parameters);
  run_forward(examples, [&](const Panel &panel, const Task &task) {
    for (std::size_t i = 0; i < panel.size; ++i)
      predictions[panel.row + i] =
          shape.target.shift + task.outputs.back()[i * layers.back().width] / shape.target.scale;
  });
  return predictions;
}

} // namespace rhoflow
