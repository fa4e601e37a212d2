#pragma once

#include "solvers/fokker_planck/generator.h"

namespace rhoflow::conforming {

/// Switches are found to round-off. This share of the time is clear of that.
inline constexpr double switch_margin = 1e-13;

inline double just_before(double time) {
  return time * (1 - switch_margin);
}
inline double just_after(double time) {
  return std::max(time * (1 + switch_margin), 1e-100);
}

struct MeshJump {
  bool has_jumped = false;
  bool have_walls_met = false;
  std::array<double, 2> beyond_cut{}; ///< The mass that each side of the working box passed.
};

/// A mesh that moves by less than this across a switch has not jumped.
double least_jump(const Level &level);

/// The farthest that a wall or a kink which the mesh follows is, at one time, from where it was at
/// another.
double distance_moved(const Level &level, double before, double after);

/// If the walls or kinks that a mesh follows jump between two close times, puts the same density on
/// the later mesh. Mass that an absorbing wall passes leaves there. A reflecting wall sweeps it
/// along, as a very fast one would.
MeshJump jump_mesh(const Level &level, double before, double after, Vector &masses);

} // namespace rhoflow::conforming
