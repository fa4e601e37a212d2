#pragma once

#include "solvers/fokker_planck/generator.h"
#include "solvers/fokker_planck/regions.h"

namespace rhoflow::conforming {

/// The regions of a space that was cut apart, and the interfaces between them.
struct Decomposition {
  /// `whole` has the same cells and degree as `cut`.
  Decomposition(const Space &whole, const Space &cut, const std::vector<unsigned> &region_of_cell);

  struct Region {
    std::vector<std::size_t> cells;
    std::vector<unsigned> nodes; ///< Of the cut space, in the region's own order.
    Dissection dissection;       ///< It keeps the nodes on interfaces: the region's rim.

    std::span<const unsigned> rim() const;
  };

  /// A quadrature point of an interface, which carries one value of the flux.
  struct Link {
    std::array<std::size_t, 2> points; ///< The flux leaves the first, and enters the second.
    Vec normal;
    double area;
  };

  std::vector<Region> regions;
  std::vector<Link> links;
};

/// How far the regions are from agreeing in one state.
struct Mismatch {
  double largest_jump = 0;
  double functional = 0; ///< ∮ [ρ]² + (δ/2) ∮ g²
};
Mismatch mismatch_of(const Decomposition &parts, const Generator &generator, const Vector &u,
                     double penalty);

struct ControlTally {
  std::uint64_t n_steps = 0;
  std::uint64_t n_iterations = 0;
  unsigned most_iterations = 0;
};

/// An implicit step of length 1 / `shift`, LI (10). Each region solves its own problem for given
/// fluxes g, and g minimises ∮ [ρ]² + (`penalty` / 2) ∮ g².
NodeSolver controlled_step(const Decomposition &parts, const Generator &generator, double shift,
                           double penalty, ControlTally &tally);

} // namespace rhoflow::conforming
