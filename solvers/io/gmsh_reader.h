#pragma once

#include "solvers/io/notes.h"
#include "solvers/problem/fokker_planck.h"

#include <filesystem>
#include <set>

namespace rhoflow {

/// Reads a mesh in Gmsh's format 2.2 or 4.1, ASCII or binary, of first or second order. Physical
/// groups of one dimension less become boundaries, named by their number if they have no name.
/// Walls that $Periodic pairs become seams.
/// Throws an `InputError` on the key for the mesh file.
MeshedDomain read_gmsh(const std::filesystem::path &path, unsigned dimension,
                       Notes *notes = nullptr);

/// What Gmsh's library finds in a file.
struct GmshMesh {
  MeshedDomain domain;
  std::vector<std::size_t> node_tags; ///< The file's name for each vertex.
  /// In format 4, the nodes on each entity of one dimension less than the cells.
  std::map<int, std::vector<std::size_t>> wall_nodes;
  std::set<int> partitions;              ///< That the cells belong to.
  std::set<int> neighbouring_partitions; ///< That the faces between partitions belong to.
};

/// The part of that which calls Gmsh, and is loaded at run time.
struct GmshModule {
  GmshMesh (*read)(const std::filesystem::path &path, unsigned dimension, bool is_format_2);
};

} // namespace rhoflow
