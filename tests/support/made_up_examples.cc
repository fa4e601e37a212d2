#include "tests/support/made_up_examples.h"

#include "solvers/io/examples_reader.h"
#include "solvers/particles/random.h"

#include <algorithm>

namespace rhoflow::testing {

Examples made_up_examples(std::size_t n_rows, std::size_t n_columns, std::size_t per_row) {
  ExamplesBuilder builder;
  std::vector<double> places(per_row);
  std::vector<double> values(per_row + 1);
  std::vector<ExamplesBuilder::Entry> entries;
  for (std::size_t row = 0; row < n_rows; ++row) {
    RandomStream{}.uniform(row, places);
    RandomStream{}.normal(row, values);
    std::ranges::sort(places);
    entries.clear();
    for (std::size_t k = 0; k < per_row; ++k) {
      const std::uint32_t column = 1 + (per_row == n_columns ? k : places[k] * n_columns);
      if (entries.empty() || entries.back().column < column)
        entries.push_back({column, values[k]});
    }
    builder.add_row(values.back(), entries);
  }
  return builder.finish();
}

} // namespace rhoflow::testing
