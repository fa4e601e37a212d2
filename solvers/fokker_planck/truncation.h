#pragma once

#include "solvers/fokker_planck/generator.h"

#include <numeric>

namespace rhoflow::conforming {

/// A number for each side of the working box.
using BySide = std::array<double, 6>;

inline double sum_of(const BySide &sides) {
  return std::reduce(sides.begin(), sides.end());
}

/// A tail that falls off more slowly than this power of the distance is out of any box's reach.
inline constexpr double slowest_decay = 0.05;

/// What cutting the domain off takes away from integrals over one density.
class Truncation {
public:
  /// The size of an integrand's other factor at a point, for the tail beyond a side.
  using Factor = std::function<double(std::size_t point, unsigned side)>;

  Truncation(const Generator &generator, const Vector &u);

  /// ∫ factor · ρ beyond each side. The integrand goes on by the power law that it follows across
  /// the last cell, which errs on the safe side for any tail that is lighter than that.
  BySide beyond(const Factor &factor) const;

private:
  /// A line of points that crosses a cell to a cut.
  struct Crossing {
    unsigned side;
    double area;
    /// The last ones, since a factor may vanish at one by chance, and then the first.
    std::array<std::size_t, 4> points;
    double density; ///< At the cut, less the wiggles.
    double inner_density;
    double distance; ///< Of the cut from the start.
    double inner_distance;
    double mass; ///< Of the line's share of the cell.
  };

  const Level &level;
  std::vector<Crossing> crossings;
};

/// For each side, how large a formula gets beyond it, if that is more than its growth shows at the
/// cut: its bound if it has one, or else its first values if it vanishes on the cut.
BySide sizes_beyond(const Formula &formula, const Level &level);

} // namespace rhoflow::conforming
