#include "solvers/modules/deal_ii/parts.h"

#include <Amesos.h>
#include <Epetra_CrsMatrix.h>
#include <Epetra_Export.h>
#include <Epetra_Import.h>
#include <Epetra_IntVector.h>
#include <Epetra_LinearProblem.h>
#include <Epetra_Map.h>
#include <Epetra_MpiComm.h>
#include <Epetra_Util.h>
#include <Epetra_Vector.h>
#include <Teuchos_ParameterList.hpp>

namespace rhoflow::deal_ii {
namespace {

/// MUMPS needs the unknowns of all ranks to be numbered from 0, without gaps.
std::vector<int> numbered_without_gaps(const std::vector<int> &names) {
  const Epetra_MpiComm ranks(MPI_COMM_WORLD);
  const Epetra_Map touched(-1, static_cast<int>(names.size()), names.data(), 0, ranks);
  const Epetra_Map owned = Epetra_Util::Create_OneToOne_Map(touched);
  const Epetra_Map consecutive(-1, owned.NumMyElements(), 0, ranks);
  const Epetra_IntVector own_numbers(Copy, owned, consecutive.MyGlobalElements());
  Epetra_IntVector numbers(touched);
  numbers.Import(own_numbers, Epetra_Import(touched, owned), Insert);
  return {numbers.Values(), numbers.Values() + names.size()};
}

/// A distributed Trilinos matrix, factored by MUMPS.
class MumpsFactors : public SharedFactors {
public:
  MumpsFactors(const std::vector<int> &names, std::span<const double> own_matrix)
      : touched(-1, static_cast<int>(names.size()), names.data(), 0, ranks),
        owned(Epetra_Util::Create_OneToOne_Map(touched)), to_owners(touched, owned),
        matrix(Copy, owned, 0), right_hand_side(owned), solution(owned),
        problem(&matrix, &solution, &right_hand_side) {
    const int n = names.size();
    Epetra_CrsMatrix own(Copy, touched, n);
    std::vector<double> row(n);
    for (std::size_t i = 0; i < names.size(); ++i) {
      for (std::size_t j = 0; j < names.size(); ++j)
        row[j] = own_matrix[j * n + i];
      own.InsertGlobalValues(names[i], n, row.data(), names.data());
    }
    own.FillComplete(owned, owned);
    matrix.Export(own, to_owners, Add);
    matrix.FillComplete();
  }

  MumpsFactors(const MumpsFactors &) = delete;
  MumpsFactors &operator=(const MumpsFactors &) = delete;
  ~MumpsFactors() override {
    // Ending MUMPS takes all ranks, and an exception may be this one's alone.
    if (std::uncaught_exceptions() > 0)
      static_cast<void>(solver.release());
  }

  bool factorize() {
    solver.reset(Amesos().Create("Amesos_Mumps", problem));
    Teuchos::ParameterList settings;
    settings.set("OutputLevel", 0);
    settings.set("MaxProcs", -3); // All of them.
    solver->SetParameters(settings);
    return solver->SymbolicFactorization() == 0 && solver->NumericFactorization() == 0;
  }

  void solve(std::span<double> values) override {
    Epetra_Vector own(View, touched, values.data());
    right_hand_side.PutScalar(0);
    right_hand_side.Export(own, to_owners, Add);
    solver->Solve();
    own.Import(solution, to_owners, Insert);
  }

private:
  Epetra_MpiComm ranks{MPI_COMM_WORLD};
  Epetra_Map touched;
  Epetra_Map owned;
  Epetra_Export to_owners;
  Epetra_CrsMatrix matrix;
  Epetra_Vector right_hand_side;
  Epetra_Vector solution;
  Epetra_LinearProblem problem;
  std::unique_ptr<Amesos_BaseSolver> solver;
};

} // namespace

std::unique_ptr<SharedFactors> factorize_on_all_ranks(std::span<const std::size_t> names,
                                                      std::span<const double> matrix) {
  auto factors =
      std::make_unique<MumpsFactors>(numbered_without_gaps({names.begin(), names.end()}), matrix);
  return factors->factorize() ? std::move(factors) : nullptr;
}

} // namespace rhoflow::deal_ii
