#pragma once

#include "solvers/numerics/modules.h"

namespace rhoflow::deal_ii {

std::unique_ptr<Team> join_ranks();

bool solve_iteratively(const Team &team, const MatrixProduct &multiply,
                       const KrylovSettings &settings, std::span<double> values);

std::unique_ptr<SharedFactors> factorize_on_all_ranks(std::span<const std::size_t> names,
                                                      std::span<const double> matrix);

} // namespace rhoflow::deal_ii
