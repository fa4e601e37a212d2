#pragma once

#include "meshes/geometry.h"
#include "solvers/formula/formula.h"

namespace rhoflow::conforming {

/// Bounds what a formula may do between the points at which it is known, where it has switches or
/// layers: a thin window, say, that lies between all of them.
class BlindSpots {
public:
  /// The formula is in `dim` variables and t.
  BlindSpots(const Formula &formula, unsigned dim, double time);

  /// `points` are the image of a lattice with `n` points a side; those that have left are none.
  /// Returns the unseen swing of the formula, shared among the axes whose halving would show it.
  Vec between(std::span<const std::optional<Vec>> points, unsigned n) const;

private:
  struct Term {
    Formula formula;
    Tape tape;
    std::vector<Tape> switches;
  };

  unsigned dim;
  double time;
  Tape whole;
  std::vector<Term> terms;
};

} // namespace rhoflow::conforming
