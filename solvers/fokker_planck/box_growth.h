#pragma once

#include "meshes/fitted_mesh.h"
#include "solvers/fokker_planck/course.h"
#include "solvers/fokker_planck/truncation.h"

namespace rhoflow::conforming {

/// The truncation error, in tolerances, that is left alone.
inline constexpr double allowed_leak = 0.25;

/// Decides how far to move the cuts of an unbounded domain, and tells from the way that the
/// truncation error answers whether any box will do.
class BoxGrowth {
public:
  BoxGrowth(const Model &model, const Vec &origin, const FittedMesh &first_mesh);

  /// For each side, whether the flow from there reaches infinity within a share of the last time.
  std::array<bool, 6> escapes(const FittedMesh &mesh, double share) const;
  /// Whether the leak is through a side from which the flow is at infinity in next to no time, so
  /// that a wider box would hold no more.
  bool blows_up(const FittedMesh &mesh, const BySide &leak, double least_leak) const;

  /// Notes the truncation error of a mesh, in tolerances.
  void record(const FittedMesh &mesh, const BySide &leak);
  /// The box to try after the last one that was noted. None if the formulas overflow there, or if
  /// the box is as large as doubles allow.
  std::optional<Box> next_box() const;

  /// The factor by which the box has grown, if the error has not fallen in the later half of that,
  /// and else 1.
  double fruitless_growth() const;
  /// Whether that is so much that the quantity is taken to be infinite.
  bool diverges() const;

private:
  struct Trial {
    Box box;
    BySide leak;
    double log_growth; ///< Of the side that has moved the most.
  };

  const Model &model;
  PointDynamics dynamics;
  Vec origin;
  Triad axes;
  Box first_box;
  std::vector<Trial> trials;

  /// From the origin to a side.
  double reach(const Box &box, unsigned side) const;
  double escape_time(const Box &box, unsigned side) const;
};

} // namespace rhoflow::conforming
