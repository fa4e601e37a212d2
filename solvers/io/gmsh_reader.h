#pragma once

#include "solvers/problem/fokker_planck.h"

#include <filesystem>

namespace rhoflow {

/// Reads a mesh in Gmsh's format 2.2 or 4.1, ASCII or binary, of first or second order. Physical
/// groups of one dimension less become boundaries, named by their number if they have no name.
/// Throws an `InputError` on the key for the mesh file.
MeshedDomain read_gmsh(const std::filesystem::path &path, unsigned dimension);

/// The part of that which calls Gmsh, and is loaded at run time.
struct GmshModule {
  MeshedDomain (*read)(const std::filesystem::path &path, unsigned dimension);
};

} // namespace rhoflow
