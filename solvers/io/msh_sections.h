#pragma once

#include "meshes/periodic_link.h"

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace rhoflow {

/// A Gmsh file, with the parts that Gmsh's library would drop already read.
struct MshSections {
  double version = 0;
  std::optional<std::size_t> n_partitions = {}; ///< Only format 4 says how many there are.
  std::set<int> partitions = {};                ///< That the elements of format 2.2 belong to.
  std::vector<PeriodicLink> links = {};         ///< Between the tags of nodes.
  /// All but $Periodic, for the library. It starts with $MeshFormat, and lines end in LF.
  std::string mesh = {};
};

/// Throws an `InputError` with the cause if this is no whole Gmsh file.
MshSections read_msh_sections(std::string_view bytes);

} // namespace rhoflow
