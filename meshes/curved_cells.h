#pragma once

#include "meshes/mesh.h"
#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

/// Whether the edge between two vertices has a midpoint that is off its chord.
bool is_curved_edge(const MeshedDomain &domain, unsigned a, unsigned b);

/// A tetrahedron or hexahedron of a mesh file, with the shape that its midpoints give it.
class CurvedCell {
public:
  CurvedCell(const MeshedDomain &domain, const MeshedDomain::Vertices &corners);

  /// Whether it departs from the shape that its corners alone give.
  bool is_curved() const { return has_departure; }
  /// The range of its Jacobian determinant, perhaps only on the face of its first three corners.
  Interval jacobians(bool on_base_only = false) const;
  /// Bends a patch whose corners are the hexahedron's `vertices`.
  void bend_whole(Patch &patch, const std::array<unsigned, 8> &vertices) const;
  /// Bends patches that lie in the straight tetrahedron on four of the corners.
  std::function<void(Patch &)> bending_within(const MeshedDomain &domain,
                                              const MeshedDomain::Vertices &tetrahedron) const;

private:
  void shape_tetrahedron(const MeshedDomain &domain);
  void shape_hexahedron(const MeshedDomain &domain);
  Vec reference_of(unsigned vertex) const;

  MeshedDomain::Vertices corners;
  Triquadratic shape;
  bool has_departure = false;
};

/// Whether the midpoints of a cell, in 2D or 3D, turn some part of it inside out.
bool is_folded(const MeshedDomain &domain, const MeshedDomain::Vertices &corners);

/// Whether some plane passes through a bent patch. Cuts are made before bending, which keeps the
/// walls exact but may move the cut off its plane.
bool strays_from(const Mesh &mesh, const std::vector<Plane> &planes);

/// Gmsh's number for each corner of the unit cube, and the other way round.
inline constexpr std::array<unsigned, 8> gmsh_corner{0, 1, 3, 2, 4, 5, 7, 6};

} // namespace rhoflow
