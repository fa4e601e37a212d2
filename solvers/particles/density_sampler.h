#pragma once

#include "solvers/analysis/density_cover.h"
#include "solvers/formula/evaluator.h"
#include "solvers/particles/random.h"
#include "solvers/problem/common.h"

namespace rhoflow {

/// Exact, independent draws from a density formula, which need not be normalised. Points are
/// proposed under interval bounds of the formula, and rejected where they lie above its graph.
class DensitySampler {
public:
  /// `domain` may be unbounded. Throws a `FormulaError` if the formula is no density on it.
  DensitySampler(const Formula &density, const Box &domain);

  /// The first `n` points of the sequence that belongs to `random`, all of whose counters it may
  /// use for uniform numbers. Any number of threads may call this; it starts none.
  Columns draw(const RandomStream &random, std::size_t n) const;

  /// An unbiased estimate of the formula's integral, from `n` proposals or a few more.
  double integral(const RandomStream &random, std::size_t n) const;

  /// Holds all but a share 1e-12 of the mass.
  const Box &hull() const { return cover.hull; }
  const std::vector<DensityCover::Piece> &pieces() const { return cover.pieces; }

private:
  struct Proposals;
  std::size_t piece_at(double fraction) const;
  void propose(const RandomStream &random, std::uint64_t counter, Proposals &proposals) const;

  DensityCover cover;
  Evaluator evaluator;
  double volume_under_ceilings = 0;
  std::vector<double> cumulative_share; ///< Of that volume, up to each piece.
  std::vector<unsigned> first_piece;    ///< The piece at each of some equally spaced fractions.
};

} // namespace rhoflow
