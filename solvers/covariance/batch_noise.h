#pragma once

#include "solvers/liouville/modes.h"

namespace rhoflow {

/// The noise of a batch of one input, MF (71): the covariance under mu of r(x) e(x).
class BatchNoise {
public:
  /// A rule of more than `max_rows` inputs is thinned to about that many. Outliers are kept.
  BatchNoise(const Modes &modes, Index max_rows);

  /// The covariance of r(x) a(x), for functions a whose modes are the columns of `functions`.
  Matrix covariance(const Vector &residual, const Matrix &functions) const;

private:
  const Modes &modes;
  Matrix input_functions;
  Vector weights;
  Vector targets;
  Vector scatter;
};

} // namespace rhoflow
