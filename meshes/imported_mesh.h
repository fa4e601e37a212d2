#pragma once

#include "meshes/periodic_walls.h"
#include "meshes/polytopes.h"
#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

Box box_around(const MeshedDomain &domain);

/// The facets that only one cell has, each with its corners in cyclic order.
std::vector<MeshedDomain::Vertices> outer_facets(const MeshedDomain &domain);

/// The walls that the domain's seams become.
std::vector<PeriodicWalls> periodic_walls(const MeshedDomain &domain);

/// The domain's cells. Its absorbing boundaries become the walls with their numbers, and what
/// reflects one more wall. Throws a `MeshError` if a cell is flat or folded. Curved cells
/// in 3D become straight tetrahedra with bendings, which keep the walls exact however they are cut.
Polytopes polytopes_of(const MeshedDomain &domain);

/// The same cells unsplit, if all are hexahedra or straight-sided quadrilaterals.
std::optional<Mesh> tensor_product_mesh(const MeshedDomain &domain);

} // namespace rhoflow
