#pragma once

#include "solvers/particles/batch_source.h"

namespace rhoflow {

/// The compiled formulas that all networks of a problem share.
struct NetworkFormulas {
  explicit NetworkFormulas(const MeanFieldProblem &problem);

  const MeanFieldProblem &problem;
  Evaluator unit;
  Evaluator unit_and_gradient;
  std::vector<Evaluator> averages;
};

/// A real network, f(x) = (1/n) sum of c_i phi(x, y_i), under the gradient descent MF (1),
/// with the problem's weight decay.
class Network {
public:
  /// `nominal_width` is the n that divides the sum; it need not be the number of units.
  Network(const NetworkFormulas &formulas, Columns units, double nominal_width);

  /// The problem's quantities, with the loss taken on `batch`.
  std::vector<double> observe(const Batch &batch) const;
  /// Follows the gradient flow for `duration` in adaptive steps of order three, each of which
  /// moves the units by about `accuracy` of their spread off their paths. Returns false if the
  /// flow is undefined, or once it has taken `max_gradients` in all.
  bool descend(const Batch &batch, double duration, double accuracy,
               double max_gradients = infinity);

  /// One plain step of gradient descent, as MF (54).
  void step(const Batch &batch, double length);
  /// An increment of the noise MF (65), whose weights the batch holds.
  void kick(const Batch &batch);
  /// Equal steps, no longer than `longest`, of `noisy_step`.
  void diffuse(const Batch &batch, double duration, double longest, const RandomStream &random);
  /// One step of Heun's method, with the problem's temperature.
  void noisy_step(const Batch &batch, double length, const RandomStream &random);

  const Columns &units() const { return state; }
  void move_to(Columns units) { state = std::move(units); }
  std::size_t width() const { return state.front().size(); }
  std::size_t n_gradients() const { return gradient_count; }

private:
  /// Minus n times the gradient of the loss.
  void find_velocity(const Batch &batch, const Columns &units, Columns &velocity,
                     bool has_decay = true);
  double output(std::span<const double> input) const;

  const NetworkFormulas &formulas;
  Columns state;
  double nominal_width;
  double proposed_step = 0;
  std::size_t gradient_count = 0;
  std::vector<double> tables; ///< [example][value, then each derivative][unit], for one block.
};

} // namespace rhoflow
