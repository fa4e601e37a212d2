#pragma once

#include "solvers/fokker_planck/space.h"

namespace rhoflow::conforming {

/// How much more an error in the density costs far out than in the bulk, because an average grows
/// there. A point's *worth* is the largest |formula| / scale among the averages.
class Importance {
public:
  /// The worths that the errors allowed in the bulk leave room for.
  static constexpr double ordinary_worth = 30;

  Importance() = default;
  /// `mean_square` is that of the worth, under the measure whose norm the time steps control.
  Importance(const Space &space, std::span<const double> density, std::span<const double> worth,
             double mean_square);

  /// Whether a norm needs `weight` to see errors that matter.
  bool needs_weights() const { return !log_weights.empty(); }
  /// At least 1, and as large as the worth allows a smooth power of the distance to be. In the L²
  /// norm of weight · ρ, Krylov vectors stay small where the worth is large.
  double weight(const Vec &x) const;

  /// By this factor, time steps and linear algebra must be more accurate than the bulk needs.
  double leverage = 1;
  double greatest_worth = 1; ///< In units of the ordinary one.

  /// Takes on the greater demands of the two.
  void include(const Importance &other);

  template <class Archive>
  void serialize(Archive &archive) {
    archive(leverage, greatest_worth, dim, centre, spread, log_weights);
  }

private:
  unsigned dim = 1;
  Vec centre;
  Vec spread;
  std::vector<double> log_weights; ///< At whole values of `shell_of`.

  /// About the binary logarithm of the distance from the bulk, in spreads.
  double shell_of(const Vec &x) const;
};

} // namespace rhoflow::conforming
