#pragma once

#include "solvers/fokker_planck/generator.h"

namespace rhoflow::conforming {

/// The factors of A + shift · mass, or of its transpose. Each rank eliminates the nodes that are
/// its alone, and Trilinos solves for the shared ones.
class Factorization {
public:
  Factorization(const Generator &generator, double shift, bool transposed = false);

  /// Overwrites a right-hand side, with a value for each node, by the solution.
  void solve(std::span<double> values) const;

  /// Whether round-off leaks no mass from the factors, so that any shift and any rate will do.
  const bool is_conservative;

private:
  const Space &space;
  std::span<const unsigned> shared_nodes;
  std::optional<Condensation> own;
  std::unique_ptr<SharedFactors> shared;
};

/// Solves (shift + L) x = r: directly where the factors fit, and else by a Krylov method whose
/// memory grows only with the unknowns.
class Resolvent {
public:
  enum class Use {
    solver,
    rare_events,   ///< Direct if the factors fit, even where iterating looks cheaper.
    preconditioner ///< For a few solves, of which two digits will do.
  };

  /// A shift of zero needs exits, whose entries of x are then the mass that they absorb.
  Resolvent(const Generator &generator, double shift, Use use = Use::solver);

  /// Accurate even if the shift is tiny, as long as it is not lost in the round-off of L.
  Vector solve(const Vector &r) const;
  /// shift / (shift + L) times u, which is an implicit Euler step.
  Vector image(const Vector &u) const;
  /// `solve` without that accuracy.
  Vector solve_roughly(const Vector &r) const;
  bool is_conservative() const { return factors && factors->is_conservative; }

  const Generator &generator;
  const double shift;

private:
  double reduction; ///< Of the residual, by an iterative solve.
  std::optional<Factorization> factors;
  NodeSolver coupled;
  mutable int n_needless_refinements = 0;

  Vector solve_nodes(const Vector &r) const;
  void complete_exits(const Vector &r, Vector &x) const;
};

/// A solve cannot go on, and a finer mesh would not help.
class OutOfReach : public Stalled {
public:
  using Stalled::Stalled;
};

/// Rates and densities are followed this far below the typical ones, which leaves room for their
/// products with the entries of a matrix.
inline constexpr double least_share = 1e-280;

/// Whether a `Resolvent` can be conservative.
bool resolves_rare_events(const Generator &generator);

/// The work of one factorisation, in the units of a `Budget`. Infinite if the factors are too
/// large.
double factorization_work(const Generator &generator);

} // namespace rhoflow::conforming
