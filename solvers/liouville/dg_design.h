#pragma once

#include "solvers/liouville/dg_operator.h"
#include "solvers/liouville/survey.h"

namespace rhoflow {

struct DgResolution {
  unsigned degree;
  std::vector<unsigned> cells;
  double margin = 0;      ///< Added to the box on each side, as a share of its width.
  double step_factor = 1; ///< On the steps that accuracy would call for.

  /// Whether the steps must also suit the linearised equations.
  bool is_linearized = false;
  bool is_shared = true; ///< Among the ranks.

  double n_unknowns() const;
  std::string description() const;
};

/// Turns what the survey saw into boxes, graded meshes and time steps.
class DgDesign {
public:
  explicit DgDesign(const Survey &survey);

  /// A sequence of resolutions, each about 1.4 times finer along every axis. Level 0 is coarse.
  DgResolution resolution(unsigned degree, int level) const;
  PhaseMesh mesh(const DgResolution &resolution) const;
  /// The step to take at `time`, when the residual is `residual`.
  double step(const DgOperator &advection, const DgResolution &resolution, double time,
              const Vector &residual) const;
  /// The modelled work of a solve.
  double work(const DgResolution &resolution) const;

  const Survey &survey;
  /// Whether the unit, the start or an average has a switch or a layer.
  bool has_features = false;
  /// Whether an average is large in the tails, beside its mean.
  bool needs_tails = false;

private:
  void find_box();
  void extend_box_for_averages();

  Box box;                       ///< Holds all but a negligible mass at all times.
  std::vector<LineLaw> crowding; ///< Where along each axis the mass ever gathers.
  Vector path_lengths;           ///< Along each axis, of a point that is always the fastest.
  double stiffness = 0;          ///< A bound on the eigenvalues of the kernel MF (19).
};

/// The initial density, with mass 1.
std::vector<double> dg_start(const MeanFieldModel &model, const DgSpace &space);

} // namespace rhoflow
