#pragma once

#include "solvers/liouville/point_field.h"
#include "solvers/liouville/trajectory.h"

namespace rhoflow {

/// Where a recorded field takes any unit. All units take the same classical Runge-Kutta steps, so
/// the map is as smooth as the flow, and neighbours that are mapped apart stay neighbours.
class FlowMap {
public:
  /// A step's mean error on a sample of the start is `accuracy` of the model's lengths.
  FlowMap(const MeanFieldModel &model, const PointField &field, const History &history,
          double accuracy);

  /// `time` is one of the history's. A unit stops where the flow is undefined.
  Matrix operator()(Matrix points, double time) const;
  /// The modelled work of mapping this many points.
  double work(double n_points, double time) const;

private:
  void advance(Matrix &points, Interval span, unsigned n_steps) const;

  const PointField &field;
  const History &history;
  Vector decay;
  std::vector<unsigned> n_substeps; ///< Of each of the history's steps.
};

} // namespace rhoflow
