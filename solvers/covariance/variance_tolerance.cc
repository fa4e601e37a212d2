#include "solvers/covariance/variance_tolerance.h"

#include "solvers/analysis/bounds.h"
#include "solvers/covariance/covariances.h"

#include <ranges>

namespace rhoflow {

VarianceTolerance::VarianceTolerance(const Observed &observed)
    : kinds(observed.n_averages(), observed.inputs.rows()), observed(observed),
      first_variances(Vector::Zero(kinds.size())), round_off(first_variances),
      beyond_mesh(first_variances) {}

void VarianceTolerance::measure(const LinearizedRun &run, const MeshFunctions &functions) {
  const MeanFieldProblem &problem = observed.model.problem;
  const ObservedMoments at_start = functions.moments(run.start);
  first_variances = kinds.largest_on_diagonal(at_start.variances + at_start.unresolved);
  round_off = std::numeric_limits<double>::epsilon() *
              kinds.largest_on_diagonal(at_start.means - observed.constants);
  const double mass_beyond = 1e-3 * problem.tolerance.value; // As the box is made.
  for (Index k = 0; k < kinds.n_averages; ++k)
    if (const Tape tape(observed.averages[k]);
        std::pow(bounds(tape, box_of(run.space.mesh)).width(), 2) == 0)
      beyond_mesh[k] = mass_beyond * std::pow(bounds(tape, problem.domain).width(), 2);
}

Vector VarianceTolerance::allowed(const Vector &sizes) const {
  // A constant in disguise passes, unless it is so large that round-off could hide a variance.
  constexpr double ordinary_round_off = 1e-14;
  const Vector zero = 10 * finest_compression * finest_compression * first_variances +
                      (1e3 * round_off.cwiseMin(ordinary_round_off)).cwiseAbs2();
  return (observed.model.problem.fluctuations.tolerance * sizes).cwiseMax(zero).cwiseMax(1e-250);
}

Vector VarianceTolerance::lasting_errors(const Matrix &variances) const {
  return beyond_mesh + finest_compression * finest_compression * first_variances +
         round_off.cwiseProduct(round_off + 2 * kinds.largest(variances).cwiseSqrt());
}

std::string VarianceTolerance::lasting_cause(Index kind) const {
  const std::string name = kind < kinds.n_averages
                               ? observed.model.problem.observables.averages[kind].name
                               : "the output";
  return name + (beyond_mesh[kind] > 0 ? " varies only where there are too few units to resolve"
                                       : " varies too little beside its size for double precision");
}

Pullback MeasuredCompression::measure(LinearizedRun &run, const MeshFunctions &functions,
                                      std::span<const double> times, BackwardSettings settings,
                                      const VarianceTolerance &tolerance) {
  constexpr double share_of_tolerance = 0.1;
  const double reference_accuracy = std::max(finest_compression, accuracy / 1e3);
  const VarianceKinds &kinds = tolerance.kinds;
  const auto solved_with = [&](double compression) {
    settings.compression = compression;
    return solve_backward(run, functions, times, settings);
  };
  std::vector<Covariances> reference;
  for (;;) {
    Pullback pullback = solved_with(accuracy);
    errors.setZero(kinds.size());
    if (!(pullback.largest_dropped > reference_accuracy))
      return pullback;
    if (reference.empty())
      reference = covariances_on_mesh(run, solved_with(reference_accuracy));
    const auto found = covariances_on_mesh(run, pullback);
    for (const bool of_sgd : sources_of(run.survey.model.problem.fluctuations)) {
      const auto source = of_sgd ? &Covariances::sgd : &Covariances::start;
      Vector least = Vector::Zero(kinds.size());
      for (const Covariances &one : reference)
        least = least.cwiseMax(least_share_of_peak * kinds.largest(one.*source));
      for (const auto &[own, better] : std::views::zip(found, reference))
        errors = errors.cwiseMax(
            kinds.largest(own.*source - better.*source)
                .cwiseQuotient(tolerance.allowed(kinds.largest(better.*source).cwiseMax(least))));
    }
    if (!(errors.maxCoeff() > share_of_tolerance))
      return pullback;
    accuracy = std::min(accuracy / 3, pullback.largest_dropped / 2);
  }
}

} // namespace rhoflow
