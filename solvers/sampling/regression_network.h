#pragma once

#include "solvers/sampling/chains.h"
#include "solvers/sampling/network_shape.h"

#include <boost/align/aligned_allocator.hpp>

namespace rhoflow {

/// The potential of a regression, by back-propagation over the whole training set. It uses all
/// threads, and holds the work space for one chain.
class RegressionNetwork : public Potential {
public:
  explicit RegressionNetwork(const NetworkShape &shape);

  /// For one point only.
  void evaluate(const double *parameters, std::size_t n, double *value, double *gradient) override;
  /// In the data's own units.
  std::vector<double> predict(const double *parameters, const Examples &examples);

private:
  using Numbers = std::vector<double, boost::alignment::aligned_allocator<double, 64>>;

  /// A layer in `weights`, with its rows padded to whole registers: the biases, then the rest.
  struct Packed {
    std::size_t n_inputs;
    std::size_t width;
    std::size_t first;
    Numbers transposed = {};
  };

  /// One thread's share of the blocks.
  struct Task {
    std::vector<Numbers> outputs; ///< Of each layer, for a few rows.
    std::vector<Numbers> errors;  ///< Derivatives by each layer's sums, for those rows.
    Numbers gradient;             ///< Like `weights`, up to the last dense column.
    double squared_error = 0;
  };

  /// A few consecutive rows of one block.
  struct Panel {
    const Examples::Block &block;
    std::size_t row_in_block;
    std::size_t row;
    std::size_t size;
  };

  void pack(const double *parameters);
  void unpack_gradient(const double *parameters, double *gradient) const;
  template <class Action>
  void run_forward(const Examples &examples, const Action &after_panel);
  void forward(const Panel &panel, Task &task);
  void backward(const Panel &panel, Task &task);
  void add_sparse_gradient();

  const NetworkShape &shape;
  /// The first layer is stored last, with a row for every column of the data as it stands.
  std::vector<Packed> layers;
  Numbers weights;
  Numbers packed_gradient;
  Numbers zeros;
  std::size_t task_gradient_size = 0;
  /// For every row of sparse data: the first layer's sums, and later its errors.
  Numbers sparse_rows;
  std::vector<Task> tasks;
};

} // namespace rhoflow
