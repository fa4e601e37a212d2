#pragma once

#include "solvers/io/notes.h"
#include "solvers/problem/fokker_planck.h"

namespace rhoflow {

/// Makes the boundaries in `list` absorb, and gives them names that keep their results apart.
/// Periodic walls that absorb on both sides are no longer a seam. Throws an `InputError` on the key
/// for a name that is unknown or ambiguous, and if absorbing boundaries overlap.
void choose_exits(MeshedDomain &mesh, std::string_view list, Notes *notes);

/// What each boundary and each seam does, for the description of the problem.
std::vector<std::string> wall_texts(const MeshedDomain &mesh);

} // namespace rhoflow
