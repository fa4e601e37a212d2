#include "solvers/io/input_columns.h"
#include "solvers/io/name_lookup.h"
#include "solvers/io/text.h"
#include "tests/fuzz/fuzz_target.h"

namespace rhoflow::testing {

void try_input(const std::string &bytes) {
  const CsvFile table(saved_as("data.csv", bytes), "y");
  std::vector<std::string> names = table.names();
  require(table.contents().size() == names.size(), "each column has a content");
  Notes notes;
  if (bytes.size() % 3 == 0)
    names = feature_columns(table, table.name_of("y"));
  else if (bytes.size() % 3 == 1)
    names = columns_for_inputs(table, table.name_of("y"), {"x"}, &notes);
  else
    listed_names(split_lines(bytes).front(), names);
  names.emplace_back("y");
  const Columns columns = table.read(names, &notes);
  require(!columns[0].empty() && columns[0].size() < split_lines(bytes).size(),
          "each row comes from a line under the header");
  for (const std::vector<double> &column : columns) {
    require(column.size() == columns[0].size(), "columns are equally long");
    require(std::ranges::all_of(column, [](double x) { return std::isfinite(x); }),
            "values are finite");
  }
}

} // namespace rhoflow::testing
