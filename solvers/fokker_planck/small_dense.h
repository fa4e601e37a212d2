#pragma once

#include <Eigen/Core>

#include <complex>
#include <vector>

/// Small dense problems, kept apart because Eigen's decompositions are slow to compile.
namespace rhoflow::conforming {

/// The Radau IIA collocation method with s stages: L-stable, and of order 2 s - 1.
struct RadauTableau {
  explicit RadauTableau(unsigned n_stages);

  Eigen::VectorXd nodes;
  Eigen::MatrixXd matrix;     ///< Its last row holds the quadrature weights.
  Eigen::MatrixXd triangular; ///< A lower triangle that stands in for it on stiff problems.
};

struct EigenPairs {
  Eigen::VectorXcd values;
  Eigen::MatrixXcd vectors; ///< Of norm 1.
};

/// Empty if the iteration fails.
EigenPairs eigen_pairs(const Eigen::MatrixXd &matrix, bool is_symmetric);

/// A sum of Hᵏ e₁ over k < count.
struct PowerSum {
  double count;
  Eigen::VectorXd coordinates;
};
/// The sums for 1, 2, 4, ... terms and lastly for `count`. If that is infinite, only the last.
std::vector<PowerSum> power_sums(const Eigen::MatrixXd &matrix, double count);

/// With B = shift / (shift + L) projected to the matrix H on a Krylov space of (B - 1) u, gives
/// the coordinates of (exp(-t L) - 1) u, per unit length of (B - 1) u.
class ProjectedFlow {
public:
  ProjectedFlow(Eigen::MatrixXd projection, double shift, bool is_symmetric);
  /// The times must increase.
  std::vector<Eigen::VectorXd> at(const std::vector<double> &times) const;

private:
  Eigen::MatrixXd projection;
  double shift;
  bool is_symmetric;

  /// The matrix exp(-t L) - 1, with the coordinates at time t as a last column.
  Eigen::MatrixXd increment(double time) const;
};

} // namespace rhoflow::conforming
