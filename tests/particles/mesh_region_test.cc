#include "solvers/particles/langevin_check.h"

#include <gtest/gtest.h>

#include <numbers>

namespace rhoflow {
namespace {

FokkerPlanckProblem free_diffusion(MeshedDomain mesh, const Point &start, double time) {
  FokkerPlanckProblem problem;
  const std::size_t n = start.size();
  problem.variables.resize(n, "x");
  problem.walls.resize(n);
  problem.mesh = std::move(mesh);
  problem.start = start;
  problem.force.resize(n);
  problem.diffusion.resize(n * n);
  for (std::size_t axis = 0; axis < n; ++axis)
    problem.diffusion[axis * n + axis] = 1;
  problem.output_times = {time};
  return problem;
}

void expect_estimate(const FokkerPlanckProblem &problem, const std::string &quantity, double exact,
                     double sharpness) {
  Observer silent;
  const Results results = langevin_check(problem, silent, 8e9);
  const Estimate *const estimate = results.find(quantity, problem.output_times[0]);
  ASSERT_TRUE(estimate);
  EXPECT_NEAR(estimate->value, exact, 4 * estimate->error);
  EXPECT_LT(estimate->error, sharpness);
}

TEST(MeshRegion, PathsLeaveACurvedDiscInTheKnownMeanTime) {
  constexpr unsigned n = 10;
  const auto on_circle = [](double k) {
    return Point{std::cos(2 * std::numbers::pi * k / n), std::sin(2 * std::numbers::pi * k / n)};
  };
  MeshedDomain disc{{}, {}, {{"rim", {}, true}}, {}};
  for (unsigned k = 0; k < n; ++k) {
    const unsigned next = (k + 1) % n;
    disc.vertices.push_back(on_circle(k));
    disc.cells.push_back({k, next, n});
    disc.boundaries[0].facets.push_back({k, next});
    disc.midpoints[std::minmax(k, next)] = on_circle(k + 0.5);
  }
  disc.vertices.push_back({0, 0});
  expect_estimate(free_diffusion(disc, {0.5, 0}, infinity), "mean_exit_time", (1 - 0.25) / 4,
                  0.004);
}

TEST(MeshRegion, PathsFillAnLShapeEvenlyUnderATensor) {
  const MeshedDomain shape{{{0, 0}, {1, 0}, {2, 0}, {0, 1}, {1, 1}, {2, 1}, {0, 2}, {1, 2}},
                           {{0, 1, 4, 3}, {1, 2, 5, 4}, {3, 4, 7, 6}},
                           {},
                           {}};
  FokkerPlanckProblem problem = free_diffusion(shape, {0, 0}, 1);
  problem.start = Formula(1);
  problem.diffusion = {1, 0.6, 0.6, 1};
  problem.observables.averages = {{"xy", Formula::variable(0) * Formula::variable(1)}};
  expect_estimate(problem, "xy", (0.25 + 0.75 + 0.75) / 3, 0.01);
}

TEST(MeshRegion, PathsSplitBetweenTwoFacesOfACube) {
  const MeshedDomain cube{
      {{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0}, {0, 0, 1}, {1, 0, 1}, {1, 1, 1}, {0, 1, 1}},
      {{0, 1, 2, 3, 4, 5, 6, 7}},
      {{"side", {{0, 1, 5, 4}}},
       {"floor", {{0, 1, 2, 3}}, true},
       {"the top", {{4, 5, 6, 7}}, true}},
      {}};
  expect_estimate(free_diffusion(cube, {0.1, 0.5, 0.3}, infinity), "exit_the_top", 0.3, 0.015);
}

} // namespace
} // namespace rhoflow
