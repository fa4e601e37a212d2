#include "solvers/fokker_planck/small_dense.h"

#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <boost/math/special_functions/legendre.hpp>

#include <numbers>

namespace rhoflow::conforming {
namespace {

using Complex = std::complex<double>;
using Eigen::MatrixXd;
using Eigen::VectorXd;

/// R(z) - 1 is the real part of the sum of weight · z / (z - pole), where R is the stability
/// function of the Radau method with five stages.
struct PartialFraction {
  Complex pole;
  Complex weight;
};

std::vector<PartialFraction> radau_fractions() {
  constexpr int n = 5;
  const MatrixXd matrix = RadauTableau(n).matrix;
  const auto [values, vectors] = eigen_pairs(matrix, false);
  const Eigen::VectorXcd parts = vectors.partialPivLu().solve(Eigen::VectorXcd::Ones(n));
  std::vector<PartialFraction> fractions;
  for (int k = 0; k < n; ++k)
    if (values[k].imag() >= 0)
      fractions.push_back(
          {1.0 / values[k], (values[k].imag() > 0 ? -2.0 : -1.0) * vectors(n - 1, k) * parts[k]});
  return fractions;
}

} // namespace

RadauTableau::RadauTableau(unsigned n_stages) : nodes(n_stages) {
  const int n = n_stages;
  // The nodes are the zeros of P_n - P_(n-1), which interlace with those of P_n.
  for (int i = 0; i < n; ++i) {
    using boost::math::legendre_p;
    using boost::math::legendre_p_prime;
    double x = std::cos(2 * std::numbers::pi * (n - 1 - i) / (2 * n - 1));
    for (int step = 0; step < 20 && i + 1 < n; ++step)
      x -= (legendre_p(n, x) - legendre_p(n - 1, x)) /
           (legendre_p_prime(n, x) - legendre_p_prime(n - 1, x));
    nodes[i] = (x + 1) / 2;
  }
  MatrixXd powers(n, n);
  MatrixXd integrals(n, n);
  for (int k = 0; k < n; ++k) {
    powers.col(k) = (nodes.array() - 0.5).pow(k);
    integrals.col(k) = ((nodes.array() - 0.5).pow(k + 1) - std::pow(-0.5, k + 1)) / (k + 1);
  }
  matrix = integrals * powers.partialPivLu().inverse();
  // Crout's lower factor: the remainder is unit upper triangular, so stiff errors die in n sweeps.
  triangular = matrix;
  for (int k = 0; k < n; ++k)
    for (int j = k + 1; j < n; ++j)
      triangular.col(j) -= triangular(k, j) / triangular(k, k) * triangular.col(k);
}

EigenPairs eigen_pairs(const MatrixXd &matrix, bool is_symmetric) {
  if (matrix.size() == 0)
    return {};
  if (is_symmetric) {
    const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(matrix);
    return {solver.eigenvalues(), solver.eigenvectors()};
  }
  const Eigen::EigenSolver<MatrixXd> solver(matrix);
  if (solver.info() != Eigen::Success)
    return {};
  return {solver.eigenvalues(), solver.eigenvectors()};
}

std::vector<PowerSum> power_sums(const MatrixXd &matrix, double count) {
  const Eigen::Index n = matrix.rows();
  VectorXd sum = VectorXd::Unit(n, 0);
  if (std::isinf(count))
    return {{count, MatrixXd(MatrixXd::Identity(n, n) - matrix).partialPivLu().solve(sum)}};
  std::vector<PowerSum> sums;
  VectorXd whole = VectorXd::Zero(n);
  MatrixXd power = matrix;
  for (double n_terms = 1; n_terms <= count; n_terms *= 2) {
    sums.push_back({n_terms, sum});
    if (std::fmod(std::floor(count / n_terms), 2) == 1)
      whole = sum + power * whole;
    sum += power * sum;
    power *= power;
  }
  sums.push_back({count, whole});
  return sums;
}

ProjectedFlow::ProjectedFlow(MatrixXd projection, double shift, bool is_symmetric)
    : projection(std::move(projection)), shift(shift), is_symmetric(is_symmetric) {}

/// Squares a Padé step that needs no inverse of H, whose eigenvalues may be tiny.
MatrixXd ProjectedFlow::increment(double time) const {
  static const auto fractions = radau_fractions();
  constexpr int n_squarings = 8;
  const Eigen::Index n = projection.rows();
  const double step = std::ldexp(time * shift, -n_squarings);
  MatrixXd numerator(n, n + 1);
  numerator << step * (projection - MatrixXd::Identity(n, n)), step * VectorXd::Unit(n, 0);
  MatrixXd result = MatrixXd::Zero(n, n + 1);
  for (const auto &[pole, weight] : fractions) {
    const Eigen::MatrixXcd denominator = numerator.leftCols(n) - pole * projection;
    result += (weight * denominator.partialPivLu().solve(numerator.cast<Complex>())).real();
  }
  for (int k = 0; k < n_squarings; ++k)
    result = 2 * result + result.leftCols(n) * result;
  return result;
}

std::vector<VectorXd> ProjectedFlow::at(const std::vector<double> &times) const {
  const Eigen::Index n = projection.rows();
  std::vector<VectorXd> coordinates;
  if (is_symmetric) {
    Eigen::SelfAdjointEigenSolver<MatrixXd> solver;
    solver.computeFromTridiagonal(projection.diagonal(), projection.diagonal(-1));
    for (const double time : times) {
      VectorXd factors = solver.eigenvectors().row(0);
      for (Eigen::Index k = 0; k < n; ++k) {
        const double value = std::clamp(solver.eigenvalues()[k], 1e-100, 1 - 1e-16);
        factors[k] *= std::expm1(time * shift * (value - 1) / value) / (value - 1);
      }
      coordinates.emplace_back(solver.eigenvectors() * factors);
    }
    return coordinates;
  }
  VectorXd current = VectorXd::Zero(n);
  MatrixXd change;
  for (double now = 0, last_step = 0; const double time : times) {
    if (std::abs(time - now - last_step) > 1e-12 * time)
      change = increment(last_step = time - now);
    current += change.leftCols(n) * current + change.col(n);
    coordinates.push_back(current);
    now = time;
  }
  return coordinates;
}

} // namespace rhoflow::conforming
