#pragma once

#include "solvers/liouville/survey.h"
#include "solvers/particles/shared_noise.h"

namespace rhoflow {

/// The noise of Dean's equation MF (72) is common to all units, so a path of the density is carried
/// by stochastic characteristics. They follow the drift, and take each increment of the noise as a
/// kick in the field just before it, which is Ito's rule.
class DeanKicks {
public:
  DeanKicks(const Survey &survey, const PointField &field, const SharedNoise &noise,
            std::uint64_t path_number);

  /// Kicks the points if one is due at the stepper's time, when their residual is `residual`.
  /// Returns the time of the next.
  double apply(ExplicitStepper &stepper, const Vector &residual, const Vector &weights,
               const Team &team) const;
  /// The points as an observation at `time` sees them, with the noise up to just that time.
  Matrix observed(double time, const PointsView &points, const Vector &weights,
                  const Team &team = Team::alone()) const;
  /// The modelled work of the kicks up to `time`.
  double work(double time, Index n_points) const;

private:
  const MeanFieldModel &model;
  const PointField &field;
  const SharedNoise &noise;
  NoisePath path;
  Matrix inputs;
  /// The unit at the noise's inputs, in terms of the modes. Empty for a unit with a kink, which
  /// white noise excites beyond any modes.
  Matrix input_functions;

  Matrix displacement(const std::vector<double> &increments, const Vector &residual,
                      const PointsView &points, const Vector &weights, const Team &team) const;
};

} // namespace rhoflow
