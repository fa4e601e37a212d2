#include "solvers/studies/mean_field_study.h"

#include "solvers/io/read_mean_field.h"

namespace rhoflow {

std::unique_ptr<Study> read_mean_field_study(const ParameterFile &file) {
  read_mean_field(file);
  throw InputError(keys::problem, "this build has no mean-field solver");
}

} // namespace rhoflow
