#include "solvers/fokker_planck/iterative_solver.h"

#include "solvers/fokker_planck/level.h"

#include <deal.II/lac/precondition.h>
#include <deal.II/lac/solver_bicgstab.h>
#include <deal.II/lac/solver_cg.h>
#include <deal.II/lac/vector.h>

namespace rhoflow::conforming {
namespace {

struct MatrixFree {
  const MatrixProduct &multiply;

  void vmult(dealii::Vector<double> &to, const dealii::Vector<double> &from) const {
    multiply({from.begin(), from.end()}, {to.begin(), to.end()});
  }
};

} // namespace

void solve_iteratively(const MatrixProduct &multiply, bool is_positive_definite, double reduction,
                       std::span<double> values) {
  dealii::Vector<double> right_hand_side(values.begin(), values.end());
  const double size = right_hand_side.l2_norm();
  if (size == 0)
    return;
  right_hand_side /= size;
  dealii::Vector<double> solution(values.size());
  constexpr unsigned max_iterations = 20'000;
  dealii::SolverControl control(max_iterations, reduction, false, false);
  try {
    if (is_positive_definite)
      dealii::SolverCG<>(control).solve(MatrixFree{multiply}, solution, right_hand_side,
                                        dealii::PreconditionIdentity());
    else
      dealii::SolverBicgstab<>(control, dealii::SolverBicgstab<>::AdditionalData(false, 1e-200))
          .solve(MatrixFree{multiply}, solution, right_hand_side, dealii::PreconditionIdentity());
  } catch (const dealii::SolverControl::NoConvergence &) {
    throw Stalled("the iterative linear solver did not converge");
  }
  solution *= size;
  std::ranges::copy(solution, values.begin());
}

} // namespace rhoflow::conforming
