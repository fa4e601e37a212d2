#pragma once

#include "meshes/geometry.h"

#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

namespace rhoflow {

/// No mesh can be made for this geometry. The message gives the cause.
class MeshError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Walls of the domain are numbered from 0; side s of a box (2 · axis, plus 1 if upper) is wall s.
inline constexpr int no_wall = -1;
/// The wall at which side s of an unbounded or needlessly wide box is cut off.
constexpr int truncation_wall(unsigned side) {
  return -2 - static_cast<int>(side);
}
constexpr bool is_truncation(int wall) {
  return wall < no_wall;
}
constexpr unsigned truncated_side(int wall) {
  return -2 - wall;
}

/// How a curved edge departs from its chord, as a polynomial in the fraction along it.
class Bulge {
public:
  explicit Bulge(const std::function<Vec(double)> &departure);
  /// The departure and its derivative.
  std::pair<Vec, Vec> at(double fraction) const;

private:
  static constexpr unsigned n_terms = 20;
  std::array<Vec, n_terms> chebyshev;
};

/// The image of a reference point, and the derivatives of the map along the reference axes.
struct MappedPoint {
  Vec position;
  Triad tangents;
};

/// A map that is quadratic along each axis, given on the 3 × 3 × 3 lattice of the unit cube.
struct Triquadratic {
  std::array<Vec, 27> nodes;

  MappedPoint map(const Vec &reference) const;
};

/// A multilinear image of the unit cube. In 2D its sides may be curved, and in 3D it may be bent.
struct Patch {
  /// The patch is the image under `shape` of the multilinear cell with these corners.
  struct Bend {
    std::array<Vec, 8> corners;
    Triquadratic shape;
  };

  std::array<Vec, 8> corners; ///< Bit d of the index is the reference coordinate d.
  std::vector<std::pair<unsigned, Bulge>> curved_sides;
  std::shared_ptr<const Bend> bend = {};

  bool is_curved() const { return bend || !curved_sides.empty(); }
  MappedPoint map(unsigned dim, const Vec &reference) const;
  bool is_affine(unsigned dim) const;
  /// The least Jacobian determinant on a lattice of points, over the one of largest size.
  double quality(unsigned dim) const;
};

/// An interval, quadrilateral or hexahedron: a box within a patch.
struct Cell {
  std::array<unsigned, 8> vertices{}; ///< Names only. Periodic twins have the same one.
  std::array<int, 6> walls{no_wall, no_wall, no_wall, no_wall, no_wall, no_wall};
  unsigned patch = 0;
  Vec lower{0, 0, 0};
  Vec size{1, 1, 1};
};

/// Names a vertex, edge, face or cell by its sorted vertices.
using EntityKey = std::array<unsigned, 8>;
struct EntityHash {
  std::size_t operator()(const EntityKey &key) const;
};

/// The entity at a place of the cell's 3 × 3 × 3 lattice: 0 and 2 are ends, 1 spans the axis.
EntityKey entity_key(unsigned dim, const Cell &cell, const std::array<unsigned, 3> &place);

EntityKey face_key(unsigned dim, const Cell &cell, unsigned face);

/// A conforming mesh of tensor-product cells.
struct Mesh {
  unsigned dim = 1;
  std::vector<Patch> patches;
  std::vector<Cell> cells;
  unsigned n_vertices = 0;
  /// Faces lie this close to their interfaces, relative to the size of the coordinates.
  double fuzz = 1e-14;
  /// Whether each patch has a vertex of a coarser mesh at its origin, so that neighbours agree on
  /// which way a shared edge runs.
  bool has_corner_patches = false;

  MappedPoint map(const Cell &cell, const Vec &reference) const;
  /// The reference coordinates of `point`, if the cell holds it.
  std::optional<Vec> locate(const Cell &cell, const Vec &point) const;
};

/// A sheet is a layer of cells that must be split together for the mesh to stay conforming.
struct Sheets {
  explicit Sheets(const Mesh &mesh);
  unsigned count = 0;
  std::vector<std::array<unsigned, 3>> of_cell; ///< The sheet that halves each reference axis.
};

/// A sheet that is marked again and again next to a corner is split close to it, since the solution
/// is likely to be singular there.
Mesh split_sheets(const Mesh &mesh, const Sheets &sheets, const std::vector<bool> &marked);
Mesh split_all_cells(const Mesh &mesh);

} // namespace rhoflow
