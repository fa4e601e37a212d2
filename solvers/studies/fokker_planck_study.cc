#include "solvers/studies/fokker_planck_study.h"

#include "solvers/fokker_planck/model.h"
#include "solvers/fokker_planck/schemes.h"
#include "solvers/io/read_fokker_planck.h"
#include "solvers/particles/langevin_check.h"
#include "solvers/studies/fokker_planck_description.h"

#include <ranges>

namespace rhoflow {
namespace {

class FokkerPlanckStudy : public Study {
public:
  explicit FokkerPlanckStudy(const ParameterFile &file)
      : problem(read_fokker_planck(file, &notes)), survey(survey_fokker_planck(problem)) {
    require_suitable_scheme(problem);
  }

  Kinds kind() const override { return fokker_planck; }
  Description describe() const override {
    return with_notes(describe_fokker_planck(problem, survey), notes);
  }
  Scene scene() const override {
    return {problem.variables, problem.output_times, conforming::Model(problem).dynamics()};
  }
  Request request() const override {
    return {problem.output_times,
            {std::from_range, problem.observables.averages | std::views::transform(&Average::name)},
            problem.particles.enabled()};
  }
  std::vector<std::string> unproven() const override { return survey.unproven; }
  Results solve(Observer &observer) const override {
    Results results = solve_by_scheme(problem, observer);
    if (!results.shortfall)
      results.shortfall = survey.doubt;
    return results;
  }
  Results cross_check(Observer &observer) const override {
    return langevin_check(problem, observer);
  }

private:
  Notes notes;
  FokkerPlanckProblem problem;
  FokkerPlanckSurvey survey;
};

} // namespace

std::unique_ptr<Study> read_fokker_planck_study(const ParameterFile &file) {
  return std::make_unique<FokkerPlanckStudy>(file);
}

} // namespace rhoflow
