#pragma once

#include "solvers/numerics/dense.h"

namespace rhoflow {

/// Variances are compared within their kind: each average is one, and all the probes are another.
struct VarianceKinds {
  Index n_averages;
  Index n_probes;

  Index size() const { return n_averages + 1; }
  Index of(std::size_t row) const { return std::min<Index>(row, n_averages); }
  /// The largest entry of each kind.
  Vector largest(const Matrix &matrix) const;
  Vector largest_on_diagonal(const Vector &diagonal) const;
};

/// A covariance matrix with its error by kind.
struct VarianceEstimate {
  Matrix value;
  Vector error;

  bool is_known() const { return value.size() > 0; }
  /// Takes each kind from `other` if that has the smaller error.
  void improve_by(const VarianceKinds &kinds, const VarianceEstimate &other);
};

/// One covariance matrix as the levels pass.
struct VarianceSequence : VarianceEstimate {
  Vector change;

  /// `slowness` is how many times the last change may be left to come, at the expected order. The
  /// slower, the more the change before counts too. `unchanging` is error that no change shows.
  void add(const VarianceKinds &kinds, const Matrix &finer, double slowness,
           const Vector &relative_floor, const Vector &unchanging);
};

} // namespace rhoflow
