#pragma once

#include <string>
#include <vector>

namespace rhoflow::testing {

/// Solves parameters/NAME.prm with these assignments, and lists each way in which the results miss
/// tests/cases/NAME.expected.csv or their error estimates mislead. The particles are judged too,
/// unless an assignment turns them off.
std::vector<std::string> reference_case_faults(const std::string &name,
                                               const std::vector<std::string> &assignments = {});

} // namespace rhoflow::testing
