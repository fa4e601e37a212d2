#pragma once

#include "solvers/fokker_planck/level.h"

namespace rhoflow::conforming {

/// The course of one point under dx/dt = b.
struct FlowLine {
  std::vector<Vec> positions; ///< At each of the times asked for, until the line ends at a wall.
  double log_expansion = 0;   ///< The integral of div b.
  std::optional<int> wall;    ///< The side of the box at which it ends.
  double end_time = 0;
  bool is_restless = false; ///< Whether it was followed for ever, and did not come to rest.
  bool is_caught = false;   ///< Whether it was ever found resting or sliding on a jump of b.
};

/// Follows many points at once. Each jump of b is spread over a layer so thin that it does not
/// matter, in which an implicit method lets a point stick or slide as Filippov's rule says.
class FlowTracer {
public:
  /// `length` is the scale of distances, and `accuracy` the error allowed relative to it.
  FlowTracer(const Model &model, double length, double accuracy, Budget &budget);

  /// `times` lead away from `start_time`, forwards or backwards.
  std::vector<FlowLine> trace(const Columns &starts, double start_time,
                              std::span<const double> times) const;

private:
  class Bundle;
  struct Formulas {
    std::vector<Formula> rates;    ///< b, then its divergence.
    std::vector<Formula> jacobian; ///< By rows.
    std::vector<Formula> events;   ///< Steps stop where one of these passes -1 or 1.
    /// The level sets of all kinks, jumps and layers. A step crosses at most one, and only once.
    std::vector<Formula> borders;
    std::vector<bool> is_plane;
  };

  const Model &model;
  double length;
  double accuracy;
  Budget &budget;
  Formulas formulas;
  Evaluator rates;
  Evaluator jacobian;
  Evaluator events;
  Evaluator borders;
  Tape border_tape;
  Tape rate_tape;
  std::vector<double> stops; ///< Times that no step passes.

  Formulas smoothed_formulas() const;
};

} // namespace rhoflow::conforming
