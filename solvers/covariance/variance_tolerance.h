#pragma once

#include "solvers/covariance/backward_solve.h"
#include "solvers/covariance/variance_sequence.h"

namespace rhoflow {

/// Variances below this share of their kind's peak over time are held to the tolerance of that.
inline constexpr double least_share_of_peak = 0.01;

/// What each kind of variance may be off by, and what it is off by on any mesh.
class VarianceTolerance {
public:
  explicit VarianceTolerance(const Observed &observed);

  /// Looks at the functions on the first mesh.
  void measure(const LinearizedRun &run, const MeshFunctions &functions);

  /// The error allowed in variances of these sizes. One that is zero comes out as round-off.
  Vector allowed(const Vector &sizes) const;
  /// The errors of these variances that no finer level would lessen.
  Vector lasting_errors(const Matrix &variances) const;
  std::string lasting_cause(Index kind) const;

  template <class Archive>
  void serialize(Archive &archive) {
    archive(first_variances, round_off, beyond_mesh);
  }

  VarianceKinds kinds;

private:
  const Observed &observed;
  Vector first_variances;
  Vector round_off;   ///< In the functions' values.
  Vector beyond_mesh; ///< A bound on the variance of an average that is constant on the mesh.
};

/// How much of a test function's size the backward solve may drop. Every level would drop the same
/// functions, so their changes cannot show what that costs, and a variance may be far below the
/// size of its function. So the first level measures the cost.
struct MeasuredCompression {
  double accuracy;
  Vector errors = {}; ///< By kind, in units of what is allowed. Empty until measured.

  /// Tightens `accuracy` until the errors are small, and returns the solve with it.
  Pullback measure(LinearizedRun &run, const MeshFunctions &functions,
                   std::span<const double> times, BackwardSettings settings,
                   const VarianceTolerance &tolerance);

  template <class Archive>
  void serialize(Archive &archive) {
    archive(accuracy, errors);
  }
};

} // namespace rhoflow
