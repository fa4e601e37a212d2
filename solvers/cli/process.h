#pragma once

namespace rhoflow {

/// Has the whole process work on so many threads, or on as many as `ulimit` has room for. 0 means
/// this rank's share of the cores. A library must not do this.
void start_threads(unsigned n);

} // namespace rhoflow
