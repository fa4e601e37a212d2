#pragma once

#include "solvers/fokker_planck/model.h"
#include "solvers/fokker_planck/space.h"

namespace rhoflow::conforming {

/// Carries a one-dimensional mesh along with walls and kinks that move. Between two of them it
/// stretches evenly, and beyond the outermost it is shifted.
class MeshMotion {
public:
  /// None if nothing moves that a mesh can follow. Kinks are looked for in `range`.
  static std::optional<MeshMotion> of(const Model &model, Interval range);

  /// Where the walls and kinks that the mesh follows are, in increasing order.
  std::vector<double> anchors(double time) const;
  /// False if kinks meet, appear or vanish, so that the mesh follows only the walls.
  bool follows_kinks() const { return has_kinks; }
  Space moved(Space space, double time) const;

private:
  struct Path {
    Tape position;
    Tape speed;
  };
  std::vector<Path> paths;
  bool has_kinks = true;

  explicit MeshMotion(std::vector<Formula> positions);
  bool tracks(const Model &model, Interval range) const;
};

/// The switching functions of the dynamics that depend on both place and time.
std::vector<Formula> moving_interfaces(const Model &model);

} // namespace rhoflow::conforming
