#pragma once

#include "solvers/problem/examples.h"

namespace rhoflow::testing {

/// Seeded normal entries at about `per_row` random places in each row, and normal targets.
Examples made_up_examples(std::size_t n_rows, std::size_t n_columns, std::size_t per_row);

} // namespace rhoflow::testing
