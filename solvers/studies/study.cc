#include "solvers/studies/study.h"

#include "solvers/io/values.h"
#include "solvers/studies/convergence_keys.h" // Any parameter file may hold these.
#include "solvers/studies/fokker_planck_study.h"
#include "solvers/studies/mean_field_study.h"
#include "solvers/studies/sampling_study.h"

namespace rhoflow {

std::unique_ptr<Study> read_study(const ParameterFile &file) {
  using Reader = std::unique_ptr<Study> (*)(const ParameterFile &);
  const std::vector<std::pair<std::string, Reader>> readers{
      {"mean-field", read_mean_field_study},
      {"fokker-planck", read_fokker_planck_study},
      {"sampling", read_sampling_study},
  };
  Names kinds;
  for (const auto &reader : readers)
    kinds.push_back(reader.first);
  return readers[Values(file).choice(keys::problem, kinds)].second(file);
}

} // namespace rhoflow
