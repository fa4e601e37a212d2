#pragma once

#include "meshes/mesh.h"
#include "solvers/fokker_planck/basis.h"
#include "solvers/numerics/team.h"
#include "solvers/problem/common.h"

namespace rhoflow::conforming {

/// The images of a lattice of reference points in one cell, the first axis running fastest.
struct MappedLattice {
  /// The lattice is moved inside the cell by the mesh's fuzz, so that a formula evaluated on it
  /// gives its limits from within the cell.
  MappedLattice(const Mesh &mesh, const Cell &cell, std::array<std::vector<double>, 3> coordinates);

  Columns points;
  std::vector<Triad> tangents; ///< Just one if the cell is affine.
  const Triad &tangents_at(std::size_t i) const { return tangents[tangents.size() == 1 ? 0 : i]; }
};

/// The points of a cell that lie on one line along a reference axis.
struct Line {
  unsigned first;
  unsigned stride;
  unsigned operator[](unsigned i) const { return first + i * stride; }
};

/// A quadrature point on a face.
struct FacePoint {
  std::size_t point;
  Vec area; ///< The outward normal times the quadrature weight.
};

/// Continuous spectral elements. Each cell has a lattice of Gauss-Lobatto *points*, which serve as
/// its quadrature rule. Points that coincide share a *node*, which carries an unknown.
///
/// Among several ranks, each has a part of the cells. Its nodes are those that it owns, then its
/// ghosts: copies of other ranks' nodes, which hold the same values.
struct Space {
  Space(Mesh any_mesh, unsigned degree, const Team &ranks = Team::alone());
  /// Recomputes all that depends on where the patches are.
  void update_geometry();

  std::size_t n_cells() const { return mesh.cells.size(); }
  std::size_t n_points() const { return node_of.size(); }
  unsigned n_lines() const { return n_local / basis->size(); } ///< In a cell, along one axis.
  const Mesh &whole_mesh() const { return whole ? *whole : mesh; }
  /// About `n_points()`, but the same on all ranks, as all that steers a solve must be.
  double mean_n_points() const { return 1.0 * whole_mesh().cells.size() * n_local / team->size; }
  /// Turns each rank's contributions to its nodes into their sums.
  void assemble(double *values) const;
  void update_ghosts(double *values) const { halo->update_ghosts(values, values + n_owned); }

  Line line(unsigned axis, unsigned index) const;

  Vec position(std::size_t point) const;
  const Triad &tangents(std::size_t cell, unsigned local) const {
    return cell_tangents[cell][is_affine(cell) ? 0 : local];
  }
  bool is_affine(std::size_t cell) const { return cell_tangents[cell].size() == 1; }
  std::vector<FacePoint> face_points(std::size_t cell, unsigned face) const;
  /// Calls `visit(cell, face, wall)` for each face on a wall.
  void for_each_wall_face(const std::function<void(std::size_t, unsigned, int)> &visit) const;
  /// Calls `visit(cell)` on all threads.
  void for_each_cell(const std::function<void(std::size_t)> &visit) const;

  Mesh mesh;
  const LobattoBasis *basis;
  unsigned dim;
  unsigned n_local; ///< Points in a cell.
  std::size_t n_nodes = 0;
  std::vector<unsigned> node_of; ///< For each point, cell by cell.
  Columns points;
  std::vector<double> weights;
  std::vector<double> mesh_velocity; ///< Of each point, on a line whose mesh moves. Else empty.

  const Team *team;
  std::vector<unsigned> cell_numbers; ///< In the whole mesh, increasing.
  std::size_t n_owned = 0;
  std::size_t n_whole_nodes = 0;
  std::vector<unsigned> shared_nodes;  ///< Those that another rank has too.
  std::vector<std::size_t> node_names; ///< Of the shared nodes, among those of all ranks.

private:
  std::vector<std::vector<Triad>> cell_tangents;
  std::shared_ptr<const Mesh> whole; ///< Unless it is `mesh`.
  std::shared_ptr<Halo> halo;

  void number_nodes(const std::vector<std::vector<unsigned>> &parts);
  void link_ranks(std::size_t first_owned);
};

/// A point of the domain, as a place in a cell.
struct Location {
  std::size_t cell;
  Vec reference;
};

std::optional<Location> locate(const Mesh &mesh, const Point &point);
/// Where the points are in this rank's cells. At most one rank finds each.
std::vector<std::optional<Location>> locate(const Space &space, std::span<const Point> points);

/// The values of the cell's shape functions at a place in it.
std::vector<double> shape_values(const Space &space, const Vec &reference);

} // namespace rhoflow::conforming
