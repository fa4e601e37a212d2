#include "solvers/fokker_planck/schemes.h"

#include "solvers/fokker_planck/interface_control.h"
#include "solvers/fokker_planck/jko.h"
#include "solvers/fokker_planck/model.h"
#include "solvers/problem/input_error.h"

namespace rhoflow {
namespace {

/// Passes on all but the fields.
class WithoutFields : public Observer {
public:
  explicit WithoutFields(Observer &observer) : observer(observer) {}

  void detail(const std::string &line) override { observer.detail(line); }
  void note(const std::string &line) override { observer.note(line); }
  void timing(std::string_view phase, double seconds) override { observer.timing(phase, seconds); }

private:
  Observer &observer;
};

/// The results at the time `inf`.
Results conforming_limit(FokkerPlanckProblem problem, Observer &observer) {
  if (problem.scheme == FokkerPlanckScheme::jko)
    problem.discretization = {};
  problem.discretization.time_step.reset();
  problem.scheme = FokkerPlanckScheme::conforming;
  problem.output_times = {problem.output_times.back()};
  const bool wants_state = problem.output_times.back() == infinity;
  observer.note("From the conforming solver: the results at t = inf.");
  WithoutFields blind(observer);
  Results results = solve_fokker_planck(problem, wants_state ? observer : blind);
  std::erase_if(results.estimates, [](const Estimate &one) { return one.time < infinity; });
  return results;
}

} // namespace

void require_suitable_scheme(const FokkerPlanckProblem &problem) {
  if (problem.scheme == FokkerPlanckScheme::jko)
    conforming::require_free_energy_flow(problem);
  if (problem.scheme == FokkerPlanckScheme::interface_control &&
      !conforming::Model(problem).has_diffusion)
    throw InputError(keys::scheme, "interface control needs diffusion; use conforming");
}

Results solve_by_scheme(const FokkerPlanckProblem &problem, Observer &observer) {
  if (problem.scheme == FokkerPlanckScheme::conforming)
    return solve_fokker_planck(problem, observer);
  FokkerPlanckProblem finite = problem;
  std::erase(finite.output_times, infinity);
  finite.n_eigenvalues = 0;
  Results results;
  if (!finite.output_times.empty())
    results = problem.scheme == FokkerPlanckScheme::jko
                  ? conforming::solve_by_jko(finite, observer)
                  : conforming::solve_by_interface_control(finite, observer);
  if (problem.output_times.back() == infinity || problem.n_eigenvalues > 0) {
    const Results limit = conforming_limit(problem, observer);
    results.estimates.append_range(limit.estimates);
    results.shortfall = results.shortfall ? results.shortfall : limit.shortfall;
  }
  return results;
}

} // namespace rhoflow
