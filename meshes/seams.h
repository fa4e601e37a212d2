#pragma once

#include "meshes/periodic_link.h"
#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

/// Makes seams of the outer facets that the links pair, and moves twin vertices to lie exactly one
/// shift apart. The links hold numbers of vertices. Those within the domain only told the mesh
/// generator what to copy, and are ignored; their number is returned. Throws a `MeshError` if
/// another is no translation.
std::size_t add_seams(MeshedDomain &domain, const std::vector<PeriodicLink> &links);

/// Whether a seam joins the two ends of the domain along this axis.
bool wraps_along(const MeshedDomain &domain, unsigned axis);

/// True only if a formula in the variables has the same values on both sides of each seam, up to
/// the round-off of `scale` and of those values. It is compared in a box around the seam.
bool agrees_across_seams(const MeshedDomain &domain, const Formula &formula, double scale);

} // namespace rhoflow
