#pragma once

#include <string>

namespace rhoflow {

/// rhoflow's version, and those of its main libraries.
std::string version();

} // namespace rhoflow
