#include "solvers/io/csv_reader.h"
#include "tests/fuzz/fuzz_target.h"

namespace rhoflow::testing {

void try_input(const std::string &bytes) {
  const CsvFile table(saved_as("data.csv", bytes), "y");
  const Columns columns = table.read(table.names());
  for (const std::vector<double> &column : columns) {
    require(column.size() == columns[0].size(), "columns are equally long");
    require(std::ranges::all_of(column, [](double x) { return std::isfinite(x); }),
            "values are finite");
  }
}

} // namespace rhoflow::testing
