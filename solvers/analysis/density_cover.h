#pragma once

#include "solvers/formula/interval.h"

namespace rhoflow {

/// Where the mass of a density formula lies.
struct DensityCover {
  struct Piece {
    Box box;
    double ceiling;      ///< The formula is at most this in the box.
    double centre_value; ///< The formula at the box's centre.
    double volume() const;
  };

  std::vector<Piece> pieces; ///< Disjoint, and holding all but a share `tail` of the mass.
  Box hull;                  ///< Of the pieces.
  double mass = 0;           ///< The formula's integral, within a factor of about 2.
};

/// Zero where `density` is negative or undefined, as it may be in the box around a mesh.
Formula positive_part(const Formula &density);

class NotIntegrable : public FormulaError {
public:
  using FormulaError::FormulaError;
};

/// Locates the mass of `density` in `domain`, which may be unbounded, by interval bounds: it finds
/// every peak, however narrow or far away. Throws a `FormulaError` if the formula is negative,
/// undefined, zero everywhere or not integrable.
DensityCover cover_density(const Formula &density, const Box &domain, double tail);

} // namespace rhoflow
