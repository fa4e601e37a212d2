#include "solvers/modules/deal_ii/parts.h"

#include <deal.II/lac/la_parallel_vector.h>
#include <deal.II/lac/precondition.h>
#include <deal.II/lac/solver_bicgstab.h>
#include <deal.II/lac/solver_cg.h>

namespace rhoflow::deal_ii {
namespace {

using Values = dealii::LinearAlgebra::distributed::Vector<double>;

struct MatrixFree {
  const MatrixProduct &multiply;

  void vmult(Values &to, const Values &from) const {
    multiply({from.begin(), from.end()}, {to.begin(), to.end()});
  }
};

} // namespace

bool solve_iteratively(const Team &team, const MatrixProduct &multiply,
                       const KrylovSettings &settings, std::span<double> values) {
  Values right_hand_side;
  if (team.is_alone())
    right_hand_side.reinit(values.size());
  else
    right_hand_side.reinit(
        std::make_shared<dealii::Utilities::MPI::Partitioner>(values.size(), 0, MPI_COMM_WORLD));
  std::ranges::copy(values, right_hand_side.begin());
  const double size = right_hand_side.l2_norm();
  if (size == 0)
    return true;
  right_hand_side /= size;
  Values solution;
  solution.reinit(right_hand_side);
  constexpr unsigned max_iterations = 20'000;
  dealii::SolverControl control(max_iterations, settings.reduction, false, false);
  const dealii::PreconditionIdentity none;
  try {
    if (settings.is_positive_definite)
      dealii::SolverCG<Values>(control).solve(MatrixFree{multiply}, solution, right_hand_side,
                                              none);
    else
      dealii::SolverBicgstab<Values>(control,
                                     dealii::SolverBicgstab<Values>::AdditionalData(false, 1e-200))
          .solve(MatrixFree{multiply}, solution, right_hand_side, none);
  } catch (const dealii::SolverControl::NoConvergence &) {
    return false;
  }
  solution *= size;
  std::ranges::copy(solution, values.begin());
  return true;
}

} // namespace rhoflow::deal_ii
