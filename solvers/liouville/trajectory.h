#pragma once

#include "solvers/liouville/modes.h"
#include "solvers/numerics/team.h"

#include <memory>

namespace rhoflow {

/// The units at one time, with c integrated out.
struct UnitMeasure {
  Matrix y;
  Matrix moments; ///< Three columns of weights for the points y: of rho, c rho and c^2 rho.

  static UnitMeasure of_points(const PointsView &points, const VectorView &weights);
  /// The kernel MF (19) between the first `n_modes` input functions of `modes`.
  Matrix kernel(const Modes &modes, Index n_modes) const;

  template <class Archive>
  void serialize(Archive &archive) {
    archive(y, moments);
  }
};

/// The weights of up to four consecutive times in the cubic interpolant at some time.
struct TimeStencil {
  Index first;
  Vector weights;
};
TimeStencil cubic_stencil(std::span<const double> times, double time);

/// The residual at every time step. It determines the field U, and so the flow, at any time.
struct History {
  std::vector<double> times;
  std::vector<Vector> residuals;

  void add(double time, const Vector &residual);
  /// Cubic interpolation between the steps.
  Vector at(double time) const;
  double step_at(double time) const;
};

/// One solve by either scheme, at one resolution.
struct Trajectory {
  std::shared_ptr<const Modes> modes;
  History history = {};
  /// For each output time reached: the problem's quantities, and the errors allowed in them.
  std::vector<Vector> values = {};
  std::vector<Vector> allowed = {};
  std::vector<UnitMeasure> frames = {};    ///< At the frame times, if they were asked for.
  double work = 0;                         ///< In modelled nanoseconds of one core.
  std::optional<std::string> failure = {}; ///< Why it ended before the last output time.

  /// `averages` has a row for each: its integral, and that of its absolute value. Like `units` and
  /// the free energy, it is this rank's share.
  void record_output(const MeanFieldModel &model, const UnitMeasure &units, const Matrix &averages,
                     double free_energy_beside_loss = 0, const Team &team = Team::alone());

  template <class Archive>
  void serialize(Archive &archive) {
    archive(history.times, history.residuals, values, allowed, frames, work, failure);
  }
};

} // namespace rhoflow
