#include "solvers/covariance/covariances.h"
#include "solvers/covariance/omega_fields.h"
#include "solvers/liouville/dg_flow.h"
#include "tests/support/mean_field.h"

#include <Eigen/Eigenvalues>
#include <gtest/gtest.h>

#include <random>

namespace rhoflow::testing {
namespace {

/// A forward solve on a given mesh, ready to be linearised.
struct Setting {
  Setting(const std::string &name, const std::vector<std::string> &assignments, unsigned degree,
          std::vector<unsigned> cells)
      : model(mean_field_problem(name, assignments)), survey(model), design(survey),
        solution(solve_dg(design, {degree, std::move(cells), 0, 0.1, true}, survey.modes(1e-6),
                          infinity, survey.n_times(), [](double) {})),
        run(design, solution, 12), observed(model, model.probes),
        functions(run.functions(observed, model.problem.output_times.back())) {}

  Pullback pull_back() {
    return solve_backward(run, functions, model.problem.output_times,
                          {1e-6, BackwardSettings::Keeps::everything});
  }

  Vector random_vector(unsigned seed) const {
    std::mt19937 random(seed);
    std::normal_distribution<double> normal;
    return run.weights.unaryExpr([&](double weight) { return weight > 0 ? normal(random) : 0; });
  }

  MeanFieldModel model;
  Survey survey;
  DgDesign design;
  DgSolution solution;
  LinearizedRun run;
  Observed observed;
  MeshFunctions functions;
};

void expect_adjoint_identity(Setting &&setting) {
  const DgLinearization state(setting.run.advection, setting.random_vector(1),
                              setting.run.trajectory.history.residuals[0]);
  const Vector test = setting.random_vector(2);
  const Vector perturbation = setting.random_vector(3);
  const Vector forward =
      state.tangent(perturbation, 0 * state.residual).cwiseProduct(setting.run.weights);
  Vector response;
  EXPECT_NEAR(test.dot(forward),
              state.adjoint(test, response).cwiseProduct(setting.run.weights).dot(perturbation),
              1e-13 * test.norm() * forward.norm());
}

TEST(Linearization, TheAdjointIsTheTranspose) {
  for (unsigned degree = 1; degree <= 7; ++degree) {
    SCOPED_TRACE(degree);
    expect_adjoint_identity({"sine_bumps", {"Output times=0"}, degree, {5, 3 + degree}});
    expect_adjoint_identity({"tanh_3d", {"Output times=0"}, degree, {2, 3, 5}});
    expect_adjoint_identity(
        {"relu_ring", {"Output times=0", "Network/Unit=exp(cos(x - y))"}, degree, {4, 9}});
  }
}

TEST(Linearization, PredictsDifferencesOfTheNonlinearSolver) {
  for (const std::string temperature : {"0", "0.1"}) {
    Setting setting("sine_bumps_variance",
                    {"Output times=1.5", "Network/Temperature=" + temperature}, 4, {12, 8});
    LinearizedRun &run = setting.run;
    const Vector change = run.start.cwiseProduct(setting.random_vector(1));
    const Matrix centred = setting.functions.centred(run.replay.at_step(run.step_of(1.5)).density);
    const auto observe = [&](double amount) -> Vector {
      DgFlow flow(run.advection, as_span(run.start + amount * change));
      const auto &times = run.trajectory.history.times;
      for (std::size_t i = 1; i < times.size(); ++i)
        flow.step(times[i] - times[i - 1]);
      return centred.transpose() * run.weights.cwiseProduct(as_vector(flow.density()));
    };
    const Vector difference = (observe(1e-5) - observe(-1e-5)) / 2e-5;
    const Pullback pullback = setting.pull_back();
    const Vector predicted = (pullback.at_start * pullback.legs[0].observed).transpose() *
                             run.weights.cwiseProduct(change);
    EXPECT_LT((predicted - difference).norm(), 1e-5 * difference.norm()) << temperature;
  }
}

TEST(Covariance, AdjointsAgreeWithTheProductSpaceAndWithOmegaAsAField) {
  for (const std::string law : {"fixed", "poisson"}) {
    Setting setting("sine_bumps_variance", {"Output times=0.5, 1", "Fluctuations/Width law=" + law},
                    2, {6, 4});
    const Pullback pullback = setting.pull_back();
    const auto adjoint = covariances_on_mesh(setting.run, pullback);
    const auto direct =
        covariances_directly(setting.run, setting.functions, setting.model.problem.output_times);
    const Matrix tests = setting.run.weights.asDiagonal() * setting.functions.values;
    for (std::size_t leg = 0; leg < 2; ++leg)
      for (const bool of_sgd : {false, true}) {
        const auto source = of_sgd ? &Covariances::sgd : &Covariances::start;
        const Matrix &expected = direct[leg].*source;
        EXPECT_LT((adjoint[leg].*source - expected).norm(), 1e-5 * expected.norm());
        const Matrix fields = OmegaFields(setting.run, setting.observed, pullback, leg,
                                          Matrix::Identity(4, 4), of_sgd)
                                  .on_mesh();
        // The fields do not suffer the damping of the mesh.
        const Matrix undamped = expected + (of_sgd ? 0 : 1) * adjoint[leg].damped;
        EXPECT_LT((tests.transpose() * fields - undamped).norm(), 1e-3 * expected.norm());
      }
  }
}

TEST(Covariance, IsSymmetricAndPositiveSemiDefinite) {
  Setting setting("sine_bumps_variance",
                  {"Output times=1, 8", "Observables/Probes=-1; -0.5; -0.4; 0; 0.1; 0.6; 1"}, 4,
                  {16, 8});
  const Pullback pullback = setting.pull_back();
  std::vector<Matrix> matrices;
  for (const auto &sampled : covariances_along_paths(setting.run, setting.observed, pullback, 1024))
    matrices.push_back(sampled.start);
  for (const Covariances &at_time : covariances_on_mesh(setting.run, pullback))
    matrices.insert(matrices.end(), {at_time.start, at_time.sgd});
  ASSERT_EQ(matrices.size(), 6);
  for (const Matrix &matrix : matrices) {
    EXPECT_LT((matrix - matrix.transpose()).norm(), 1e-13 * matrix.norm());
    EXPECT_GT(matrix.selfadjointView<Eigen::Lower>().eigenvalues().minCoeff(),
              -1e-12 * matrix.norm());
  }
}

TEST(Replay, ReturnsEveryStepFromAFewSlots) {
  Setting setting("sine_bumps", {"Output times=10"}, 2, {8, 4});
  const History &history = setting.run.trajectory.history;
  ASSERT_GT(history.times.size(), 100);
  Replay replay(setting.run.advection, history, setting.run.start, 16);
  for (std::size_t step = history.times.size(); step-- > 0;) {
    const Vector residual = setting.run.advection.residual(as_span(replay.at_step(step).density));
    ASSERT_LT((residual - history.residuals[step]).norm(), 1e-12);
    ASSERT_LE(replay.n_kept(), 16);
  }
}

} // namespace
} // namespace rhoflow::testing
