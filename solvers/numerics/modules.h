#pragma once

// Loading deal.II, Trilinos, MPI or Gmsh takes longer than most solves. So what needs them at run
// time lives in the shared modules of solvers/modules, which are loaded at their first use.

#include "solvers/numerics/team.h"

namespace rhoflow {

/// An object that the named module exports. Throws a `std::runtime_error` if it cannot be loaded.
const void *module_symbol(const std::string &module, const std::string &symbol);

using MatrixProduct = std::function<void(std::span<const double> from, std::span<double> to)>;

struct KrylovSettings {
  bool is_positive_definite;
  double reduction; ///< Of the residual.
};

struct DealIIModule {
  std::unique_ptr<Team> (*join_ranks)();
  /// Overwrites this rank's entries of a right-hand side by the solution. False if it stalls.
  bool (*solve_iteratively)(const Team &team, const MatrixProduct &multiply,
                            const KrylovSettings &settings, std::span<double> values);
};

const DealIIModule &deal_ii_module();

} // namespace rhoflow
