#include "solvers/io/text.h"
#include "solvers/io/values.h"
#include "tests/fuzz/fuzz_target.h"

namespace rhoflow::testing {

void try_input(const std::string &bytes) {
  for (const std::string_view line : split_lines(bytes))
    if (folded(line).starts_with("include") && line.find_first_of("/\\") != std::string::npos)
      return; // It could leave the scratch folder.
  const ParameterFile file(saved_as(bytes.starts_with('{') ? "a.json" : "a.prm", bytes));
  const ParameterFile again(saved_as("b.prm", file.record(all_kinds)));
  require(folded(again.text(keys::potential)) == folded(file.text(keys::potential)),
          "the record repeats the run");

  const Values values(file);
  const Names variables = values.names(keys::variables);
  values.box(keys::lower_corner, keys::upper_corner, variables);
  values.subset(keys::periodic, variables);
  values.observables(variables, variables.size(), {"mass", "density_"});
  values.discretization(variables.size(), 16);
  values.particles();
  values.tolerance(1e-6);
  require(std::ranges::is_sorted(values.output_times()), "times increase");
}

} // namespace rhoflow::testing
