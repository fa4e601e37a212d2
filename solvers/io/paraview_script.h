#pragma once

#include <string_view>

namespace rhoflow {

/// The text of view.py, which sets up ParaView for the output folder that it lies in. It is the
/// same for every run, and reads the names that it needs from parameters.prm.
std::string_view paraview_script();

} // namespace rhoflow
