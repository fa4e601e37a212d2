#include "solvers/sampling/bridge_sampling.h"

#include "solvers/particles/random.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>

#include <numbers>

namespace rhoflow {
namespace {

/// Beyond this many variables, short chains cannot tell their correlations.
constexpr unsigned most_correlated = 64;

/// A direction is fitted by the score if the slope along it varies by more than this, and else by
/// moments. Over a whole law the slope varies by at least 1 (Cramér and Rao). It varies less where
/// walls or jumps hold the law, but also where a chain has seen only a little of a ridge.
constexpr std::array least_variations{infinity, 0.25, 1e-10};

/// Logarithms of exp(-energy) over a normal density, at its own draws and at the samples.
struct LogWeights {
  Eigen::ArrayXd drawn, sampled;

  /// Of plain importance sampling, which errs on the low side unless the fit is good.
  double log_mean() const {
    const double top = drawn.maxCoeff();
    return std::isfinite(top) ? top + std::log((drawn - top).exp().mean()) : -infinity;
  }
};

/// Samples as columns, centred and scaled, with the energy's gradients in the same units.
class NormalFits {
public:
  NormalFits(const Marginal &law, const Slope &slope, const Columns &samples,
             const RegionTest &is_inside)
      : law(law), slope(slope), is_inside(is_inside), x(samples.size(), samples[0].size()),
        g(x.rows(), x.cols()) {
    Columns gradients;
    slope(samples, energies, gradients);
    for (Eigen::Index axis = 0; axis < x.rows(); ++axis)
      for (Eigen::Index i = 0; i < x.cols(); ++i) {
        const double first = samples[axis][0];
        x(axis, i) = law.periodic[axis] ? first + std::remainder(samples[axis][i] - first,
                                                                 law.domain[axis].width())
                                        : samples[axis][i];
        g(axis, i) = std::isfinite(gradients[axis][i]) ? gradients[axis][i] : 0;
      }
    mean = x.rowwise().mean();
    x.colwise() -= mean;
    deviation = x.rowwise().norm() / std::sqrt(x.cols());
    x = deviation.cwiseInverse().asDiagonal() * x;
    g = deviation.asDiagonal() * g;
  }

  /// Each fit suits some laws: with or without correlations, and by moments or by the score.
  std::vector<LogWeights> all() const {
    if (!x.allFinite())
      return {};
    std::vector<LogWeights> fits;
    fits.reserve(least_variations.size());
    for (const double least_variation : least_variations)
      fits.push_back(weights(x, g, {}, 0, least_variation));
    if (x.rows() == 1 || x.rows() > most_correlated)
      return fits;
    const Eigen::LLT<Eigen::MatrixXd> covariance(x * x.transpose() / x.cols());
    if (covariance.info() != Eigen::Success)
      return fits;
    const Eigen::MatrixXd root = covariance.matrixL();
    const Eigen::MatrixXd scores = root.transpose() * (g.colwise() - g.rowwise().mean());
    const Eigen::MatrixXd turn =
        Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd>(scores * scores.transpose()).eigenvectors();
    const Eigen::MatrixXd basis = root * turn;
    for (const double least_variation : least_variations)
      fits.push_back(weights(turn.transpose() * covariance.matrixL().solve(x),
                             basis.transpose() * g, basis, root.diagonal().array().log().sum(),
                             least_variation));
    return fits;
  }

private:
  /// `y` has unit variances, x = basis y, and `h` is the gradient by y. The fit by the score
  /// minimises the Fisher divergence, so it is exact for a normal law however few the samples are.
  LogWeights weights(const Eigen::MatrixXd &y, const Eigen::MatrixXd &h,
                     const Eigen::MatrixXd &basis, double log_determinant,
                     double least_variation) const {
    Eigen::VectorXd width = Eigen::VectorXd::Ones(y.rows());
    Eigen::VectorXd centre = Eigen::VectorXd::Zero(y.rows());
    for (Eigen::Index k = 0; k < y.rows(); ++k) {
      const double slope_mean = h.row(k).mean();
      const double variation = std::sqrt((h.row(k).array() - slope_mean).square().mean());
      if (variation > least_variation)
        std::tie(width[k], centre[k]) =
            std::pair(1 / std::sqrt(variation), -slope_mean / variation);
    }
    const double log_volume =
        log_determinant +
        (width.array().log() + deviation.array().log() + std::log(2 * std::numbers::pi) / 2).sum();
    const auto log_weights = [&](const Eigen::MatrixXd &z,
                                 const std::vector<double> &levels) -> Eigen::ArrayXd {
      return z.colwise().squaredNorm().transpose().array() / 2 + log_volume -
             Eigen::Map<const Eigen::ArrayXd>(levels.data(), z.cols());
    };

    // A chain that is still on its way down a slope is no sample of the law at its foot.
    constexpr double most_mean_square = 4;
    const Eigen::MatrixXd standardised = width.cwiseInverse().asDiagonal() * (y.colwise() - centre);
    const Eigen::ArrayXd sampled = log_weights(standardised, energies);
    if (standardised.array().square().mean() > most_mean_square)
      return {Eigen::ArrayXd::Constant(1, -infinity), sampled};

    Eigen::MatrixXd z(y.rows(), y.rows() > most_correlated ? 256 : 1024);
    RandomStream{}.normal(0, std::span(z.data(), z.size()));
    Eigen::MatrixXd drawn = (width.asDiagonal() * z).colwise() + centre;
    if (basis.size() > 0)
      drawn = basis * drawn;
    return {log_weights(z, energies_at(deviation.asDiagonal() * drawn)), sampled};
  }

  /// Infinite outside the domain, the region, and the period around the mean.
  std::vector<double> energies_at(const Eigen::MatrixXd &offsets) const {
    Columns points(offsets.rows()), gradients;
    std::vector is_allowed(offsets.cols(), true);
    for (Eigen::Index axis = 0; axis < offsets.rows(); ++axis)
      for (Eigen::Index i = 0; i < offsets.cols(); ++i) {
        const Interval side = law.domain[axis];
        double &value = points[axis].emplace_back(mean[axis] + offsets(axis, i));
        if (law.periodic[axis])
          value = side.lower + compute(Operation::mod, value - side.lower, side.width());
        if (law.periodic[axis] ? 2 * std::abs(offsets(axis, i)) > side.width()
                               : !side.contains(value))
          is_allowed[i] = false;
      }
    std::vector<double> values;
    slope(points, values, gradients);
    const std::vector<bool> inside = is_inside ? is_inside(points, values) : is_allowed;
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = is_allowed[i] && inside[i] && std::isfinite(values[i]) ? values[i] : infinity;
    return values;
  }

  const Marginal &law;
  const Slope &slope;
  const RegionTest &is_inside;
  Eigen::MatrixXd x, g;
  Eigen::VectorXd mean, deviation;
  std::vector<double> energies;
};

} // namespace

Interval log_mass(const Marginal &law, const Slope &slope, const Columns &samples,
                  const RegionTest &is_inside) {
  // The overlap counts as seen if it is worth one of about this many independent samples.
  constexpr double n_independent = 64;
  const std::vector<LogWeights> fits = NormalFits(law, slope, samples, is_inside).all();
  if (fits.empty())
    return {-infinity, -infinity};
  const LogWeights &best = *std::ranges::max_element(fits, {}, &LogWeights::log_mean);
  const auto mean_sigmoid = [](const Eigen::ArrayXd &u) {
    return (1 / (1 + (-u).min(700).exp())).mean();
  };
  const double least = best.sampled.minCoeff();
  const double forward = std::isfinite(best.log_mean()) ? best.log_mean() : least - 40;
  Interval range{std::min(forward, least) - 40, std::max(forward, best.sampled.maxCoeff())};
  double overlap = 0;
  for (int bisection = 0; bisection < 40; ++bisection) {
    overlap = mean_sigmoid(range.centre() - best.sampled);
    (mean_sigmoid(best.drawn - range.centre()) > overlap ? range.lower : range.upper) =
        range.centre();
  }
  if (overlap * n_independent >= 1)
    return range;
  return {std::min(forward, range.lower), std::max(least, range.upper)};
}

} // namespace rhoflow
