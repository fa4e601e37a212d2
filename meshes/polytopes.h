#pragma once

#include "meshes/mesh.h"

#include <map>

namespace rhoflow {

/// A side of a polygon (two vertices) or of a polyhedron (a loop of them).
struct Facet {
  std::vector<unsigned> vertices;
  int wall = no_wall;
};

using Polytope = std::vector<Facet>;

/// Two vertices, the smaller first.
using Edge = std::pair<unsigned, unsigned>;
inline Edge edge_between(unsigned a, unsigned b) {
  return {std::min(a, b), std::max(a, b)};
}

std::vector<unsigned> vertices_of(const Polytope &polytope);
/// The vertices in the order in which `edges` join them into one loop.
std::vector<unsigned> chain_into_loop(std::vector<Edge> edges);

/// Convex polygons or polyhedra that meet facet to facet.
struct Polytopes {
  /// Moves a point of an edge's chord onto the curved edge.
  using Projection = std::function<Vec(const Vec &)>;
  /// Gives a patch within a straight cell its place in the curved one.
  using Bending = std::function<void(Patch &)>;

  unsigned dim = 2;
  std::vector<Vec> vertices;
  std::vector<Polytope> cells;
  std::map<Edge, Projection> curved_edges;      ///< In 2D only.
  std::map<std::size_t, Bending> bendings = {}; ///< In 3D only, by the number of the cell.
  /// Whether facets that are translates of each other must be triangulated alike.
  bool is_periodic = false;

  /// The straight-sided cells of an unrefined mesh without periodic walls.
  static Polytopes from(const Mesh &mesh);

  Vec centre(const std::vector<unsigned> &some_vertices) const;
  /// Splits every cell that the plane passes through.
  void cut(const Plane &plane);
  /// Splits polygons into triangles and polyhedra into tetrahedra, with no new vertices.
  void triangulate();
  /// One cell at each corner of each polytope, whether or not they are all valid.
  Mesh corner_cells() const;
  /// The same, after triangulating if the polytopes themselves give invalid cells.
  Mesh mesh() const;
};

} // namespace rhoflow
