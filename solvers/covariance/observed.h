#pragma once

#include "solvers/covariance/projection.h"
#include "solvers/liouville/model.h"

namespace rhoflow {

/// The functions of z whose covariance is sought: the averages without their constant terms, then
/// c phi(x, y) for each of `inputs`.
class Observed {
public:
  Observed(const MeanFieldModel &model, Matrix inputs);

  Index size() const { return constants.size(); }
  Index n_averages() const { return averages.size(); }
  /// A column for each function.
  Matrix at(const PointsView &points) const;

  const MeanFieldModel &model;
  Matrix inputs;
  std::vector<Formula> averages;
  Vector constants; ///< What each function leaves out.
};

/// Integrals of the observed functions under one density.
struct ObservedMoments {
  Vector means;      ///< With the constant terms.
  Vector variances;  ///< Of the functions on the mesh.
  Vector unresolved; ///< The variances that the mesh cannot hold.
  Vector doubts;     ///< Bounds on the variances that no quadrature point saw.

  template <class Archive>
  void serialize(Archive &archive) {
    archive(means, variances, unresolved, doubts);
  }
};

/// The observed functions on a mesh.
class MeshFunctions {
public:
  /// The averages are projected as well as a solve at `level` needs, where `density` has mass.
  MeshFunctions(const Observed &observed, const DgSpace &space, const Vector &density, int level);

  /// Less their means under `density`. The adjoint keeps a constant as it is, so that would only
  /// drown the rest.
  Matrix centred(const Vector &density) const;
  ObservedMoments moments(const Vector &density) const;
  /// Whether function `k` has a jump, a ramp or a spike that the nodes do not resolve.
  bool is_rough(Index k) const {
    return k < std::ssize(remainders) && remainders[k].unresolved.size() > 0;
  }

  Matrix values; ///< A column for each function.

private:
  const Observed &observed;
  const DgSpace &space;
  Vector weights;
  std::vector<Projection> remainders; ///< Of the averages, without their values.

  Vector means(const Vector &density) const;
};

} // namespace rhoflow
