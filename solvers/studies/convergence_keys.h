#pragma once

#include "solvers/problem/keys.h"

namespace rhoflow::keys {

inline const Key &refine = declare(
    {"Convergence/Refine", all_kinds, "auto",
     "What 'rhoflow converge' refines: mesh, degree, time step, control penalty, tolerance, "
     "particles or steps. auto takes what suits the scheme."});
inline const Key &refined_values =
    declare({"Convergence/Values", all_kinds, "",
             "Its values, from coarse to fine. Left empty: a few that suit the problem."});
inline const Key &n_seeds = declare(
    {"Convergence/Seeds", all_kinds, "",
     "For particles and samplers, the number of seeds over which errors are root mean squares."});
inline const Key &study_tolerance = declare(
    {"Convergence/Tolerance", solved, "",
     "The tolerance for all that is not refined. Left empty: far below the errors sought."});
inline const Key &exact_density = declare(
    {"Convergence/Exact density", solved, "",
     "The solution, as a formula in the variables and t. Unless walls absorb, it is normalised to "
     "mass 1. Left empty: errors are measured against a finer run."});
inline const Key &exact_values =
    declare({"Convergence/Exact values", all_kinds, "",
             "quantity: formula in t; ... for any results that are known exactly."});

} // namespace rhoflow::keys
