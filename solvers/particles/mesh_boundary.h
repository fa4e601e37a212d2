#pragma once

#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

/// A point or a direction; in the plane, the last component is 0.
using Triple = std::array<double, 3>;

inline double inner(const Triple &a, const Triple &b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}
/// a + factor * b
inline Triple shifted(const Triple &a, double factor, const Triple &b) {
  return {a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]};
}

/// A segment or a triangle of a mesh's boundary.
struct WallPiece {
  /// How far `point` is on the inner side of the piece's plane.
  double height_of(const Triple &point) const { return inner(shifted(point, -1, corner), inward); }
  /// Whether a point of that plane lies on the piece, with a margin that closes cracks.
  bool covers(const Triple &point) const;

  Triple corner;
  Triple inward;               ///< Of length 1.
  std::array<Triple, 2> duals; ///< Give the barycentric coordinates along the edges from `corner`.
  std::array<Interval, 3> bounds;
  double size;                     ///< Length or area.
  std::optional<unsigned> exit;    ///< Its number among the absorbing boundaries.
  std::optional<Triple> jump = {}; ///< On a periodic wall, to where a path comes back in.

  bool reflects() const { return !exit && !jump; }
};

/// The faces that only one cell has, with curved ones cut into small flat pieces.
std::vector<WallPiece> wall_pieces(const MeshedDomain &mesh);

} // namespace rhoflow
