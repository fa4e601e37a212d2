#pragma once

#include "solvers/numerics/dense.h"

/// Values on the tensor product of Gauss nodes in a box, with the first axis running fastest.
namespace rhoflow::gauss_cell {

inline constexpr Index n_nodes = 6; ///< Along a side.

inline Index size(std::size_t dimension) {
  return dimension == 0 ? 1 : n_nodes * size(dimension - 1);
}

WeightedPoints rule(const Box &box);

/// Calls `use` on the values along each line of nodes that is parallel to `axis`.
template <class Use>
void for_each_line(const VectorView &values, unsigned axis, const Use &use) {
  using Line = Eigen::Map<const Eigen::Matrix<double, n_nodes, 1>, 0, Eigen::InnerStride<>>;
  const Index stride = size(axis);
  for (Index block = 0; block < values.size(); block += n_nodes * stride)
    for (Index first = block; first < block + stride; ++first)
      use(Line(values.data() + first, Eigen::InnerStride<>(stride)));
}

/// The mean range of the values along those lines.
double variation(const VectorView &values, unsigned axis);

/// The mean sizes of the last Legendre coefficients along those lines.
struct Tail {
  Tail(const VectorView &values, unsigned axis);
  /// That of the interpolant: the next coefficient, at the rate at which the last ones fall.
  double interpolation_error() const { return last * rate; }
  /// That of the mean. The rule is exact for six more coefficients.
  double mean_error() const { return last * rate * rate; }

  double last;
  double rate;
};

/// The Lagrange basis on the nodes of [0, 1].
Eigen::Matrix<double, n_nodes, 1> basis(double position);

/// `box` without a sliver at each face, so that a switch on a face does not cut it. The sliver is
/// as thin as round-off allows, so that bounds still see a pole on the face.
Box without_faces(Box box);

} // namespace rhoflow::gauss_cell
