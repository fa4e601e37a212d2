#pragma once

#include "solvers/problem/common.h"

#include <map>
#include <variant>

namespace rhoflow {

enum class WallKind { none, reflecting, absorbing, periodic };

struct Wall {
  WallKind kind = WallKind::none;
  Formula position; ///< Constant (infinite for `none`) or, in one dimension, a formula in t.
};

struct AxisWalls {
  Wall lower;
  Wall upper;
};

/// A domain made of triangles and quadrilaterals, or of tetrahedra and hexahedra.
struct MeshedDomain {
  using Vertices = std::vector<unsigned>;

  struct Boundary {
    std::string name;
    std::vector<Vertices> facets;
    bool absorbs = false;
  };

  /// Two periodic walls. What leaves through one enters through the other.
  struct Seam {
    Point shift;
    std::vector<std::pair<Vertices, Vertices>> facets; ///< Each, and its image under the shift.
  };

  std::vector<Point> vertices;
  std::vector<Vertices> cells;      ///< Corners only, in Gmsh's order.
  std::vector<Boundary> boundaries; ///< The named ones. All other walls reflect.
  /// Where each curved edge, or diagonal of a hexahedron's face, is halfway; smaller end first.
  std::map<std::pair<unsigned, unsigned>, Point> midpoints;
  std::vector<Seam> seams = {};
};

enum class FokkerPlanckScheme { conforming, interface_control, jko };

/// dX = (-grad potential + force) dt + sqrt(2 diffusion) dB, in the Ito sense.
/// In formulas, the variables come first and t has the number `dimension()`.
struct FokkerPlanckProblem {
  std::vector<std::string> variables;
  std::vector<AxisWalls> walls;
  std::optional<MeshedDomain> mesh;   ///< If set, `walls` is only a box around it.
  std::variant<Formula, Point> start; ///< A formula is not normalised.

  Formula potential;
  std::vector<Formula> force;        ///< One for each variable; all zero if none was given.
  std::vector<Formula> diffusion;    ///< The full tensor, by rows.
  std::optional<double> temperature; ///< Set if `diffusion` is this constant times the identity.
  std::optional<double> period;

  std::vector<double> output_times;
  Observables observables;
  unsigned n_eigenvalues = 0;
  Tolerance tolerance;

  FokkerPlanckScheme scheme = FokkerPlanckScheme::conforming;
  Discretization discretization;
  ParticleSettings particles;

  unsigned dimension() const { return variables.size(); }
};

} // namespace rhoflow
