#include "meshes/fitted_mesh.h"
#include "solvers/fokker_planck/resolvent.h"
#include "tests/fokker_planck/problems.h"

#include <deal.II/base/quadrature_lib.h>
#include <deal.II/fe/fe_q.h>
#include <deal.II/fe/fe_values.h>
#include <deal.II/grid/grid_generator.h>
#include <deal.II/grid/tria.h>

namespace rhoflow::testing {
namespace {

using namespace conforming;

FokkerPlanckProblem in_box(unsigned dim, std::vector<std::string> assignments) {
  const auto each = [&](const std::string &value) {
    return value + ", " + value + (dim == 3 ? ", " + value : "");
  };
  assignments.insert(assignments.end(),
                     {dim == 3 ? "Variables=x, y, z" : "Variables=x, y",
                      "Lower corner=" + each("-1"), "Upper corner=" + each("1"), "Formula=1"});
  return problem_with(assignments);
}

Mesh mesh_of(const Model &model, const std::vector<Formula> &fitted, double n_cells) {
  return FittedMesh(
             fitted,
             BoxPlan{model.domain, {}, {}, std::vector(model.dim, CellDemand{{-1, 1}, {n_cells}})})
      .mesh();
}

/// The L² distance between the conservative scheme's stationary state and the Gibbs state.
double stationary_error(const Model &model, const Mesh &mesh, unsigned degree) {
  Budget budget(infinity);
  const Level level(model, mesh, degree, budget);
  const Generator generator(level, 0, Form::conservative);
  const Resolvent resolvent(generator, 1e-5);
  Vector u = Vector::Ones(generator.mass.size());
  for (int iteration = 0; iteration < 4; ++iteration)
    u -= resolvent.solve_roughly(generator * u);

  const Space fine(mesh, degree + 3);
  const std::vector to_fine(model.dim, level.space->basis->values_at(fine.basis->nodes));
  const auto values = generator.unknown_at_points(u);
  const Samples potential = model.potential(fine.points, 0)[0];
  Eigen::ArrayXd found(fine.n_points());
  Eigen::ArrayXd exact(fine.n_points());
  for (std::size_t c = 0, point = 0; c < fine.n_cells(); ++c)
    for (const double value :
         transform(to_fine, {&values[c * level.space->n_local], level.space->n_local})) {
      found[point] = value;
      exact[point] = std::exp(-potential[point]);
      ++point;
    }
  const Eigen::Map<const Eigen::ArrayXd> weights(fine.weights.data(), found.size());
  return std::sqrt(
      (weights * (found / (weights * found).sum() - exact / (weights * exact).sum()).square())
          .sum());
}

double observed_order(const std::string &potential, bool is_fitted, unsigned degree) {
  const FokkerPlanckProblem problem = in_box(2, {"Potential=" + potential, "Temperature=1"});
  const Model model(problem);
  const Mesh coarse =
      split_all_cells(mesh_of(model, is_fitted ? model.dynamics() : std::vector<Formula>(), 4));
  return std::log2(stationary_error(model, coarse, degree) /
                   stationary_error(model, split_all_cells(coarse), degree));
}

class Order : public ::testing::TestWithParam<unsigned> {};

const std::string crossing_lines = "3*abs(x + 0.4*y - 0.1) + 2*abs(y - 0.7*x + 0.2) + 2*x^2";

TEST_P(Order, IsOneMoreThanTheDegreeOnStraightInterfaces) {
  EXPECT_GT(observed_order(crossing_lines, true, GetParam()), GetParam() + 0.75);
}

TEST_P(Order, IsOneMoreThanTheDegreeOnCurvedInterfaces) {
  EXPECT_GT(observed_order("3*abs(x^2 + 2*y^2 - 0.5)", true, GetParam()), GetParam() + 0.75);
}

INSTANTIATE_TEST_SUITE_P(Degrees, Order, ::testing::Range(1U, 7U));

TEST(UnfittedMesh, LosesTheOrder) {
  EXPECT_LT(observed_order(crossing_lines, false, 4), 2);
}

/// ∫ ∇w · (D ∇u - v u) over one cell, with deal.II's own element and mapping.
double plain_weak_form(const Space &space, std::size_t cell, const Coefficients &coefficients,
                       const Vector &u, const Vector &w) {
  std::vector<dealii::Point<3>> corners;
  for (const Vec &corner : space.mesh.patches[cell].corners)
    corners.emplace_back(corner[0], corner[1], corner[2]);
  dealii::Triangulation<3> triangulation;
  dealii::GridGenerator::general_cell(triangulation, corners);
  const dealii::FE_Q<3> element(space.basis->degree);
  dealii::FEValues<3> values(element, dealii::QGaussLobatto<3>(space.basis->size()),
                             dealii::update_values | dealii::update_gradients |
                                 dealii::update_JxW_values);
  values.reinit(triangulation.begin_active());
  const auto shape_at = element.get_poly_space_numbering_inverse();

  double sum = 0;
  for (unsigned q = 0; q < space.n_local; ++q) {
    const std::size_t point = cell * space.n_local + q;
    Vec trial;
    Vec test;
    for (unsigned i = 0; i < space.n_local; ++i) {
      const auto slope = values.shape_grad(shape_at[i], q);
      const unsigned node = space.node_of[cell * space.n_local + i];
      trial += u[node] * Vec(slope[0], slope[1], slope[2]);
      test += w[node] * Vec(slope[0], slope[1], slope[2]);
    }
    sum += values.JxW(q) * dot(test, coefficients.diffuse(point, trial) -
                                         u[space.node_of[point]] * coefficients.velocity_at(point));
  }
  return sum;
}

TEST(TunedOperator, EqualsThePlainWeakFormAndItsSolversInvertIt) {
  const FokkerPlanckProblem problem =
      in_box(3, {"Potential=0.2*abs(x + 0.5*y - 0.3*z - 0.1)", "Force=0.2*y; 0; 0.1*x*z",
                 "Diffusion=2; 0.3; 0.1; 0.3; 1 + x^2; 0.2; 0.1; 0.2; 3"});
  const Model model(problem);
  Budget budget(infinity);
  const Level level(model, mesh_of(model, model.dynamics(), 2), 4, budget);
  const Generator generator(level, 0, Form::conservative);
  const auto wave = [&](double frequency) -> Vector {
    return Vector::LinSpaced(generator.mass.size(), 0, frequency * generator.mass.size())
        .array()
        .sin();
  };
  const Vector u = wave(1.7);
  const Vector w = u + wave(0.9);
  double plain = 0;
  for (std::size_t c = 0; c < level.space->n_cells(); ++c)
    plain += plain_weak_form(*level.space, c, generator.coefficients, u, w);
  EXPECT_NEAR(generator.inner(w, generator * u), plain, 1e-8 * std::abs(plain));

  const double shift = 1e-3 * generator.spectral_bound;
  const Vector image = shift * u + generator * u;
  Vector direct = generator.mass.cwiseProduct(image);
  Factorization(generator, shift).solve({direct.data(), generator.n_nodes()});
  EXPECT_LT(generator.norm(direct - u), 1e-11 * generator.norm(u));
  const Resolvent iterative(generator, shift, Resolvent::Use::preconditioner);
  Vector x = Vector::Zero(u.size());
  for (int sweep = 0; sweep < 8; ++sweep)
    x += iterative.solve_roughly(image - shift * x - generator * x);
  EXPECT_LT(generator.norm(x - u), 1e-9 * generator.norm(u));
}

} // namespace
} // namespace rhoflow::testing
