#include "solvers/liouville/dg_flow.h"
#include "solvers/liouville/dg_solve.h"
#include "tests/support/mean_field.h"
#include "tests/support/plain_advection.h"

#include <gtest/gtest.h>

#include <numbers>
#include <random>

namespace rhoflow::testing {
namespace {

struct Setting {
  Setting(const std::string &name, const std::vector<std::string> &assignments)
      : model(mean_field_problem(name, assignments)), survey(model), design(survey),
        modes(survey.modes(survey.first_accuracy())) {}

  MeanFieldModel model;
  Survey survey;
  DgDesign design;
  std::shared_ptr<const Modes> modes;
};

const std::vector<std::string> smooth_ring{"Output times=1", "Network/Unit=exp(cos(x - y))"};

void expect_plain_form(const Setting &setting, const DgResolution &resolution) {
  const DgSpace space(setting.design.mesh(resolution), resolution.degree);
  std::mt19937 random(resolution.degree);
  std::vector<double> density(space.size());
  space.represent(1, density);
  for (double &value : density)
    value *= std::generate_canonical<double, 53>(random);
  const DgOperator advection(space, *setting.modes);
  const Vector residual = advection.residual(density);
  const double step = 100 * advection.stable_step(residual);

  std::vector<double> tuned(space.size());
  const Vector tuned_residual =
      advection.apply(residual, {density.data(), density.data(), tuned.data(), step});
  const auto plain = plain_advection(space, *setting.modes);
  plain->set_density(density);
  const Vector plain_residual = plain->stage(residual, step);

  const double change = (as_vector(tuned) - as_vector(density)).norm();
  EXPECT_GT(change, 0.1 * as_vector(density).norm());
  EXPECT_LT((as_vector(tuned) - as_vector(plain->density())).norm(), 1e-11 * change);
  EXPECT_LT((tuned_residual - plain_residual).norm(), 1e-11 * plain_residual.norm());
}

TEST(DgKernel, IsThePlainDealIIOperator) {
  const Setting plane("sine_bumps_early", {});
  const Setting space("tanh_3d", {"Output times=1"});
  const Setting ring("relu_ring", smooth_ring);
  for (unsigned degree = 1; degree <= 7; ++degree) {
    SCOPED_TRACE(degree);
    expect_plain_form(plane, {degree, {6, 4 + degree}});
    expect_plain_form(ring, {degree, {5, 3}});
    expect_plain_form(space, {degree, {2, 3, 5}});
  }
}

/// With the unit y x the flow is linear, y' = -a c and c' = -a y, so the density stays Gaussian.
/// The integral of a follows from the output's slope, the mean of c y.
TEST(Dg, ConvergesAtOrderDegreePlusOne) {
  const Setting setting("sine_bumps_early",
                        {"Network/Unit=y*x", "Network/Target=x", "Output times=0.5",
                         "Tolerance=1e-12", "Initial density/Formula=exp(-y^2/2 - c^2/2)"});
  // The angle s turns the start hyperbolically: s' = (1 - sinh 2s) / 3.
  double angle = 0;
  for (int i = 0; i < 10000; ++i) {
    const auto rate = [](double s) { return (1 - std::sinh(2 * s)) / 3; };
    angle += 0.5e-4 * rate(angle + 0.25e-4 * rate(angle));
  }
  const Formula y =
      std::cosh(angle) * Formula::variable(0) - std::sinh(angle) * Formula::variable(1);
  const Formula c =
      std::cosh(angle) * Formula::variable(1) - std::sinh(angle) * Formula::variable(0);
  const Formula exact =
      Formula::apply(Operation::exp, {-(y * y + c * c) / 2}) / (2 * std::numbers::pi);

  for (unsigned degree = 1; degree <= 7; ++degree) {
    const auto error = [&](unsigned n_cells) {
      const Vector line = Vector::LinSpaced(n_cells + 1, -9, 9);
      const std::vector<double> edges(line.begin(), line.end());
      const DgSpace space({{edges, edges}, {false, false}}, degree);
      const DgOperator advection(space, *setting.modes);
      DgFlow flow(advection, dg_start(setting.model, space));
      const int n_steps = n_cells * (degree + 1);
      for (int i = 0; i < n_steps; ++i)
        flow.step(0.5 / n_steps);
      const UniformGrid grid{{{-5, 5}, {-5, 5}}, {301, 301}};
      const Vector axis = Vector::LinSpaced(301, -5, 5);
      return (space.sample(flow.density(), grid) -
              evaluate(Evaluator(exact), tensor_points({axis, axis})))
          .norm();
    };
    const unsigned n_cells = degree <= 3 ? 46 : 22;
    EXPECT_NEAR(std::log2(error(n_cells) / error(2 * n_cells)), degree + 1, 0.4) << degree;
  }
}

TEST(Dg, ConservesMassAndLowersTheLoss) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> problems{
      {"sine_bumps", {"Output times=1, 20"}}, {"tanh_3d", {}}, {"relu_ring", smooth_ring}};
  for (const auto &[name, assignments] : problems) {
    const Setting setting(name, assignments);
    const Trajectory run = solve_dg(setting.design, setting.design.resolution(4, 1), setting.modes,
                                    infinity, setting.survey.n_times(), [](double) {})
                               .trajectory;
    ASSERT_FALSE(run.failure) << name;
    EXPECT_NEAR(run.values.back()[0], 1, 1e-12) << name;
    for (std::size_t i = 1; i < run.history.times.size(); ++i)
      ASSERT_LT(run.modes->loss(run.history.residuals[i]),
                run.modes->loss(run.history.residuals[i - 1]))
          << name;
  }
}

TEST(Dg, KeepsMassThatRunsIntoAWall) {
  const Setting setting("sine_bumps_early", {});
  const std::vector<double> edges{-0.6, -0.2, 0.1, 0.4};
  const DgSpace space({{edges, edges}, {false, false}}, 3);
  const DgOperator advection(space, *setting.modes);
  DgFlow flow(advection, dg_start(setting.model, space));
  // By t = 0.5, the flow would have carried much of the mass out of this small box.
  for (int i = 0; i < 100; ++i)
    flow.step(0.005);
  EXPECT_NEAR(space.moments(flow.density()).col(0).sum(), 1, 1e-12);
}

TEST(Dg, IsStableWhereReluUnitsStick) {
  const Setting setting("relu_points", {});
  const DgSolution run = solve_dg(setting.design, setting.design.resolution(3, 1), setting.modes,
                                  infinity, 2, [](double) {});
  ASSERT_FALSE(run.trajectory.failure);
  EXPECT_LT(run.negative_mass.back(), 0.2);
  // The loss at t = 6, from tests/cases/relu_points.expected.csv.
  EXPECT_NEAR(run.trajectory.values.back()[1], 0.087768, 5e-4);
}

/// MF (20): the residual moves by minus the kernel MF (19) times itself.
TEST(Dg, OutputFollowsTheKernel) {
  const Setting setting("sine_bumps_early", {});
  const DgSpace space(setting.design.mesh(setting.design.resolution(7, 3)), 7);
  const DgOperator advection(space, *setting.modes);
  DgFlow flow(advection, dg_start(setting.model, space));
  constexpr double step = 1e-3;
  for (int check = 0; check < 5; ++check) {
    for (int i = 0; i < 150; ++i)
      flow.step(step);
    const Vector before = flow.residual();
    flow.step(step);
    const UnitMeasure units{space.y_nodes.points, space.moments(flow.density())};
    const Vector expected = -units.kernel(*setting.modes, setting.modes->size()) * flow.residual();
    flow.step(step);
    EXPECT_LT(((flow.residual() - before) / (2 * step) - expected).norm(), 1e-5 * expected.norm());
  }
}

} // namespace
} // namespace rhoflow::testing
