#pragma once

#include "solvers/fokker_planck/model.h"
#include "solvers/fokker_planck/space.h"

namespace rhoflow::conforming {

/// Numbers the smooth pieces of the dynamics from 1, and gives that of each cell of the whole mesh.
std::vector<unsigned> region_numbers(const Model &model, const Space &space, double time);

struct CellFace {
  std::size_t cell;
  unsigned face;
};
using SharedFace = std::array<CellFace, 2>;

std::vector<SharedFace> faces_between(const Mesh &mesh, const std::vector<unsigned> &regions);

/// Where a mesh was cut apart. Like a truncation, it is no wall of the domain.
inline constexpr int cut_wall = truncation_wall(6);

/// The same cells, with no vertex shared between regions.
Mesh cut_apart(Mesh mesh, const std::vector<unsigned> &regions);

} // namespace rhoflow::conforming
