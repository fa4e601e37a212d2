#include "meshes/fitted_mesh.h"
#include "solvers/analysis/switches.h"
#include "solvers/fokker_planck/space.h"
#include "solvers/formula/parser.h"

#include <gtest/gtest.h>

#include <format>
#include <numeric>
#include <random>

namespace rhoflow {
namespace {

Formula parsed(const std::string &text) {
  return parse_formula(text, std::vector<std::string>{"x", "y", "z"});
}

FittedMesh fitted(const Formula &formula, unsigned dim, std::array<bool, 3> periodic = {}) {
  return {{formula},
          BoxPlan{Box(dim, {-2, 2}), periodic, {}, std::vector(dim, CellDemand{{-2, 2}, {5}})}};
}

/// The mesh fills its box, its faces pair up, and no switch changes sign within a cell.
void expect_fit(const Formula &formula, const Mesh &mesh) {
  const conforming::Space space(mesh, 6);
  EXPECT_NEAR(std::reduce(space.weights.begin(), space.weights.end()), integer_power(4, mesh.dim),
              1e-8);
  std::map<EntityKey, int> n_users;
  for (const Cell &cell : mesh.cells)
    for (unsigned face = 0; face < 2 * mesh.dim; ++face)
      n_users[face_key(mesh.dim, cell, face)] += cell.walls[face] == no_wall ? 1 : 2;
  EXPECT_TRUE(std::ranges::all_of(n_users, [](const auto &entry) { return entry.second == 2; }));
  for (const Switch &one : switching_functions(formula)) {
    const Tape level_set(one.level_set());
    for (std::size_t c = 0; c < space.n_cells(); ++c) {
      Interval values = Interval::empty();
      for (unsigned q = 0; q < space.n_local; ++q)
        values.include(level_set(space.position(c * space.n_local + q)));
      ASSERT_FALSE(values.lower < -1e-10 && values.upper > 1e-10) << "cell " << c;
    }
  }
}

TEST(FittedMesh, FitsRandomLinesAndPlanesAndStaysFitWhenRefined) {
  std::mt19937_64 random(3);
  std::normal_distribution<double> draw;
  for (const unsigned dim : {2, 2, 2, 3, 3}) {
    std::string text = "0";
    for (int k = 0; k < (dim == 2 ? 20 : 3); ++k)
      text += std::format(" + abs({}*x + {}*y + {}*z + {})", draw(random), draw(random),
                          dim == 3 ? draw(random) : 0, 0.5 * draw(random));
    FittedMesh mesh = fitted(parsed(text), dim);
    std::vector<Vec> excess(mesh.mesh().cells.size());
    excess[5] = excess[40] = {10, 10, 10};
    mesh.adapt(excess, 4, false);
    EXPECT_GT(mesh.mesh().cells.size(), excess.size());
    expect_fit(parsed(text), mesh.mesh());
  }
}

TEST(FittedMesh, FitsNestedNearlyParallelConcurrentAndCurvedInterfaces) {
  for (const char *text :
       {"abs(abs(x) + abs(y) - 1)", "abs(x + y) + abs(x + 1.001*y - 1e-4) + abs(x + y - 1e-7)",
        "max(max(x, y), -x - y)", "floor(x - 0.3*y)", "abs(x^2 + y^2 - 1) + abs(x - 0.3*y)",
        "abs(y - sin(2*x)) + abs(x*y - 0.5)", "abs(abs(sqrt(x^2 + y^2) - 1) - 0.2)",
        "(x - 0.3)^2 + (y - 0.7)^2 < 1e-4"}) {
    SCOPED_TRACE(text);
    expect_fit(parsed(text), fitted(parsed(text), 2).mesh());
  }
  const Formula concurrent = parsed("abs(x) + abs(y) + abs(x - y) + abs(y - z) + abs(z)");
  expect_fit(concurrent, fitted(concurrent, 3).mesh());
}

TEST(FittedMesh, JoinsPeriodicWallsThatInterfacesMeetUnevenly) {
  const Formula formula = parsed("abs(x + 0.4*y - 0.5) + abs((x - 1.5)^2 + y^2 - 1)");
  const Mesh mesh = fitted(formula, 2, {true, true}).mesh();
  expect_fit(formula, mesh);
  // Euler's formula on a torus: as many vertices as quadrilaterals.
  EXPECT_EQ(conforming::Space(mesh, 1).n_nodes, mesh.cells.size());
}

TEST(Interfaces, TurnTheGridWhenTheyAllowIt) {
  const std::array formulas{parsed("abs(abs(0.8*x + 0.6*y) - 1) + abs(0.8*y - 0.6*x)")};
  const auto planes = find_interfaces(formulas, {}, Box(2, {-5, 5})).planes;
  ASSERT_EQ(planes.size(), 4U);
  const Triad axes = axes_along(planes, 2, {});
  for (const Plane &plane : planes)
    EXPECT_TRUE(position_along(plane, axes[0]) || position_along(plane, axes[1]));
}

} // namespace
} // namespace rhoflow
