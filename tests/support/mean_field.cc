#include "tests/support/mean_field.h"

#include "solvers/io/read_mean_field.h"
#include "solvers/numerics/parallel.h"
#include "tests/support/files.h"

namespace rhoflow::testing {

MeanFieldProblem mean_field_problem(const std::string &name,
                                    const std::vector<std::string> &assignments) {
  set_n_threads(0);
  ParameterFile file(source_path("parameters/" + name + ".prm"));
  for (const std::string &assignment : assignments)
    file.override_with(assignment);
  return read_mean_field(file);
}

} // namespace rhoflow::testing
