#include "solvers/liouville/solve.h"
#include "solvers/liouville/survey.h"
#include "solvers/numerics/parallel.h"
#include "tests/support/mean_field.h"
#include "tests/support/reference_case.h"

#include <gtest/gtest.h>

#include <format>
#include <numbers>
#include <random>

namespace rhoflow::testing {
namespace {

using Assignments = std::vector<std::string>;
using std::numbers::pi;

Results solve(const std::string &name, const Assignments &assignments) {
  Observer silent;
  return solve_liouville(Survey(MeanFieldModel(mean_field_problem(name, assignments))), silent);
}

void expect_agreement(const Results &a, const Results &b) {
  ASSERT_EQ(a.estimates.size(), b.estimates.size());
  for (std::size_t i = 0; i < a.estimates.size(); ++i)
    EXPECT_NEAR(a.estimates[i].value, b.estimates[i].value,
                3 * a.estimates[i].error + b.estimates[i].error)
        << a.estimates[i].quantity << " at " << a.estimates[i].time;
}

class ReferenceCase : public ::testing::TestWithParam<const char *> {};

TEST_P(ReferenceCase, IsMetWithHonestErrors) {
  EXPECT_EQ(reference_case_faults(GetParam()), Assignments());
}

INSTANTIATE_TEST_SUITE_P(MeanField, ReferenceCase,
                         ::testing::Values("sine_bumps", "sine_bumps_early", "split_ridge",
                                           "motorcycle", "tanh_3d", "relu_ring", "relu_points"));

TEST(Liouville, DgMeetsTheReferenceCases) {
  for (const char *name : {"sine_bumps_early", "tanh_3d"})
    EXPECT_EQ(reference_case_faults(name, {"Discretization/Scheme=dg", "Particles/Count=0"}),
              Assignments());
}

TEST(Liouville, AFixedMeshGetsAnHonestError) {
  const Results coarse =
      solve("sine_bumps_early", {"Discretization/Cells=8", "Discretization/Degree=2"});
  EXPECT_TRUE(coarse.shortfall);
  expect_agreement(coarse, solve("sine_bumps_early", {}));
}

TEST(Liouville, TheSchemesAgreeOnRandomProblems) {
  const Assignments units{"exp(-(x - y)^2/0.3)", "tanh(2*(x - y))", "log(1 + exp(3*(x - y)))/3",
                          "abs(x - y)"};
  std::mt19937 random(5);
  std::uniform_real_distribution<double> number(0.5, 1.5);
  for (const std::string &unit : units) {
    Assignments problem{
        "Network/Unit=" + unit, "Tolerance=1e-4",
        std::format("Output times=0, {}", 2 * number(random)),
        std::format("Network/Target=cos({}*x + 1) + (x > 0.3)/4", 2 * number(random)),
        std::format("Initial density/Formula=exp(-y^2 + 0.6*y*c - {}*(c - 0.2)^2)",
                    2 * number(random))};
    SCOPED_TRACE(unit);
    problem.emplace_back("Discretization/Scheme=dg");
    const Results mesh = solve("sine_bumps", problem);
    problem.back() = "Discretization/Scheme=characteristics";
    const Results points = solve("sine_bumps", problem);
    EXPECT_FALSE(mesh.shortfall || points.shortfall);
    expect_agreement(mesh, points);
    expect_agreement(points, mesh);
  }
}

TEST(Liouville, StartsOfAnyShapeHaveTheirMoments) {
  const std::vector<std::pair<std::string, double>> mean_squares{
      {"(abs(y) < 1)*(abs(c) < 3)", 3},
      {"y^2 + c^2 < 1", 0.25},
      {"exp(-y^2)*(exp(-(c - 1)^2/0.002) + exp(-(c + 1)^2/0.002))", 1.001},
      {"exp(-abs(c))/(1 + y^2)", 2},
      {"exp(-y^2)/(1 + c^2)^4", 0.2}};
  for (const auto &[start, mean_square] : mean_squares)
    for (const std::string scheme : {"dg", "characteristics"}) {
      const Results results =
          solve("sine_bumps", {"Initial density/Formula=" + start, "Output times=0",
                               "Discretization/Scheme=" + scheme});
      const Estimate &estimate = *results.find("cc", 0);
      EXPECT_NEAR(estimate.value, mean_square, 3 * estimate.error) << start << " by " << scheme;
      EXPECT_TRUE(scheme == "dg" || estimate.meets_tolerance()) << start;
    }
}

TEST(Liouville, UnitsOfMeasureDoNotMatter) {
  const Results usual = solve("sine_bumps", {"Output times=5"});
  const Results tiny = solve(
      "sine_bumps", {"Output times=5", "Constants=s = 1e-7",
                     "Network/Unit=exp(-(x - y)^2/(2*(0.3*s)^2))", "Network/Target=s*sin(pi*x/s)",
                     "Network/Input lower corner=-s", "Network/Input upper corner=s",
                     "Initial density/Formula=exp(-(y/s - 0.1)^2/0.72 - (c/s - 0.2)^2/0.98)",
                     "Observables/Probes=-0.7*s"});
  EXPECT_FALSE(tiny.shortfall);
  EXPECT_NEAR(tiny.find("output_1", 5)->value / 1e-7, usual.find("output_1", 5)->value, 2e-4);
  EXPECT_NEAR(tiny.find("loss", 5)->value / 1e-14, usual.find("loss", 5)->value, 2e-4);
}

TEST(Liouville, ThreadsDoNotChangeABit) {
  for (const std::string scheme : {"dg", "characteristics"}) {
    const MeanFieldModel model(
        mean_field_problem("sine_bumps", {"Output times=5", "Discretization/Scheme=" + scheme}));
    Observer silent;
    const Results threaded = solve_liouville(Survey(model), silent);
    set_n_threads(1);
    const Results serial = solve_liouville(Survey(model), silent);
    for (std::size_t i = 0; i < serial.estimates.size(); ++i)
      EXPECT_EQ(serial.estimates[i].value, threaded.estimates[i].value);
  }
}

TEST(Characteristics, TheLossNeverRises) {
  const MeanFieldModel model(mean_field_problem("sine_bumps", {"Output times=2000"}));
  const Survey survey(model);
  const auto &residuals = survey.trajectory.history.residuals;
  for (std::size_t i = 1; i < residuals.size(); ++i)
    ASSERT_LT(residuals[i].norm(), residuals[i - 1].norm()) << survey.trajectory.history.times[i];
}

TEST(Modes, DoNotGrowWithTheRowsAndKeepTheLoss) {
  for (const std::string unit : {"tanh(w*x + b)", "relu(w*x + b)"}) {
    MeanFieldProblem problem = mean_field_problem("relu_points", {"Network/Unit=" + unit});
    std::mt19937 random(3);
    std::normal_distribution<double> normal;
    DataSet data{{{}}, {}};
    for (int row = 0; row < 100'000; ++row) {
      // One row lies far from all the others.
      data.inputs[0].push_back(row == 77'777 ? 25 : normal(random));
      data.targets.push_back(std::sin(data.inputs[0].back()) + 0.3 * normal(random));
    }
    problem.task = data;
    const MeanFieldModel model(problem);
    const WeightedPoints network = model.initial_points(2048);
    const Matrix y = network.points.leftCols(2);
    const Modes modes = find_modes(model, y, 1e-5);
    EXPECT_LT(modes.size(), 120) << unit;

    const Matrix few = y(Eigen::seq(0, Eigen::last, 301), Eigen::all);
    const Vector weights = Vector::LinSpaced(few.rows(), -0.2, 0.3);
    const double loss =
        (model.outputs(few, weights, to_matrix(data.inputs)) - as_vector(data.targets))
            .squaredNorm() /
        2e5;
    EXPECT_NEAR(modes.loss(modes.values(few).transpose() * weights - modes.target), loss, 1e-5)
        << unit;
  }
}

class FrameKeeper : public Observer {
public:
  bool wants_frames() const override { return true; }
  void frame(std::string_view, const Frame &frame) override { frames.push_back(frame); }
  std::vector<Frame> frames;
};

TEST(Pictures, ShowADensityOfMassOneWithTheRightMoment) {
  const std::vector<std::pair<std::string, std::string>> runs{
      {"sine_bumps", "Output times=0, 1, 20"},
      {"sine_bumps_early", "Output times=0, 1"},
      {"tanh_3d", "Tolerance=1e-3"},
      {"relu_ring", "Tolerance=1e-3"}};
  for (const auto &[name, assignment] : runs) {
    FrameKeeper keeper;
    const MeanFieldModel model(mean_field_problem(name, {assignment}));
    const Results results = solve_liouville(Survey(model), keeper);
    ASSERT_EQ(keeper.frames.size(), model.problem.output_times.size());
    for (const Frame &frame : keeper.frames) {
      const auto &grid = std::get<UniformGrid>(frame.geometry);
      const auto &density = frame.fields[0].components[0];
      double mass = 0;
      double mean_square = 0;
      for (std::size_t i = 0; i < density.size(); ++i) {
        double weight = 1;
        double c = 0;
        for (std::size_t axis = 0, rest = i; axis < grid.box.size();
             rest /= grid.n_points[axis++]) {
          const double n_cells = grid.n_points[axis] - 1;
          const double node = rest % grid.n_points[axis];
          weight *= grid.box[axis].width() / n_cells * (node == 0 || node == n_cells ? 0.5 : 1);
          c = grid.box[axis].at(node / n_cells);
        }
        mass += weight * density[i];
        mean_square += weight * density[i] * c * c;
      }
      EXPECT_GE(std::ranges::min(density), 0);
      EXPECT_NEAR(mass, 1, 1e-12);
      EXPECT_NEAR(mean_square / results.find("cc", frame.time)->value, 1, 0.03) << name;
    }
  }
}

/// On the circle the kernel's eigenfunctions are the Fourier modes, at the start.
TEST(Pictures, ListTheKernelsEigenvalues) {
  FrameKeeper keeper;
  const Results results = solve_liouville(
      Survey(MeanFieldModel(mean_field_problem("relu_ring", {"Output times=0"}))), keeper);
  const Table &table = *std::ranges::find(results.tables, "kernel_eigenvalues", &Table::name);
  const double mean_square = 0.3 * 0.3 + 0.5 * 0.5;
  EXPECT_NEAR(table.rows[0][1], 1 / (pi * pi), 1e-4);
  EXPECT_NEAR(table.rows[0][2], (1 + mean_square) / 16, 1e-4);
  EXPECT_NEAR(table.rows[0][4], (1 + 4 * mean_square) / (9 * pi * pi), 1e-4);
}

} // namespace
} // namespace rhoflow::testing
