#pragma once

namespace rhoflow {

/// Settings for the whole process that save time in a short run. A library must not make them.
void tune_process();

} // namespace rhoflow
