#pragma once

#include "solvers/particles/random.h"
#include "solvers/problem/sampling.h"

namespace rhoflow {

/// The layout of a regression network's parameters, and the scaling of its data. The parameters
/// come layer by layer: the biases, then a row of weights for each input.
struct NetworkShape {
  /// The network sees (value - shift) * scale. The data stay as they are, and sparse.
  struct Scaling {
    double shift = 0;
    double scale = 1;
  };
  struct Input {
    std::size_t column;
    Scaling scaling;
  };
  struct Layer {
    std::size_t n_inputs;
    std::size_t n_outputs;
    std::size_t first_parameter;
  };

  /// Throws an `InputError` if the network would not fit in memory.
  explicit NetworkShape(const Regression &regression);

  /// Biases of zero, and normal weights that keep signals of one size from layer to layer.
  std::vector<double> initial_parameters(const RandomStream &random) const;
  std::vector<std::string> parameter_names() const;

  const Regression &regression;
  /// Columns that are zero throughout the training set, or constant when standardised, are left
  /// out.
  std::vector<Input> inputs;
  Scaling target;
  std::vector<Layer> layers; ///< The last has one output, and no ReLU.
  std::size_t n_parameters = 0;
};

} // namespace rhoflow
