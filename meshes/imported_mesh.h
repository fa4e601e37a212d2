#pragma once

#include "meshes/polytopes.h"
#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

Box box_around(const MeshedDomain &domain);

/// The domain's cells. Its named boundaries become the walls with their numbers, and the rest of
/// its boundary one more wall. Throws a `MeshError` if a cell is flat or folded. Curved cells
/// in 3D become straight tetrahedra with bendings, which keep the walls exact however they are cut.
Polytopes polytopes_of(const MeshedDomain &domain);

/// The same cells unsplit, if all are hexahedra or straight-sided quadrilaterals.
std::optional<Mesh> tensor_product_mesh(const MeshedDomain &domain);

} // namespace rhoflow
