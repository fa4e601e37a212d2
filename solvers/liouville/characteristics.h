#pragma once

#include "solvers/liouville/point_field.h"
#include "solvers/liouville/trajectory.h"
#include "solvers/numerics/explicit_stepper.h"

namespace rhoflow {

class Bookmark;
class DeanKicks;

using PointsVisitor = std::function<void(double time, const PointsView &points)>;

struct CarrySettings {
  double accuracy;     ///< Of a time step, relative to the model's lengths.
  std::size_t n_times; ///< How many of the output times to reach.
  double max_work = infinity;
  bool keeps_frames = false;
  PointsVisitor after_step = {};
  const Team *team = &Team::alone(); ///< Each of its ranks carries a share of the points.
  Bookmark *bookmark = nullptr;
  const DeanKicks *kicks = nullptr;
  double min_steps = 1; ///< From the start to any output time.
};

/// Moves weighted points along the characteristics MF (25) of the field that they make themselves.
Trajectory carry(const MeanFieldModel &model, const PointField &field, WeightedPoints start,
                 const CarrySettings &settings);

/// This rank's share of the points.
WeightedPoints own_share(const WeightedPoints &all, const Team &team);

/// Points that follow a recorded field without acting on it.
class Tracers {
public:
  Tracers(const MeanFieldModel &model, const PointField &field, const History &history,
          const Matrix &start, double accuracy);

  /// `after_step` may be empty. Returns false if the flow is undefined on the way.
  bool advance_to(double time, const PointsVisitor &after_step = {});
  Eigen::Map<const Matrix> points() const;

private:
  Index n_points;
  ExplicitStepper stepper;
};

} // namespace rhoflow
