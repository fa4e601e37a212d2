#pragma once

#include <string>

namespace rhoflow {

/// The processor that OpenBLAS's kernels in use were written for.
std::string blas_kernels();

/// OpenBLAS takes a processor that is newer than itself for a Prescott, and runs four times slower.
/// This chooses by the instruction set then, unless OPENBLAS_CORETYPE is set. No other thread may
/// run.
void correct_blas_kernels();

/// OpenBLAS maps a large buffer for each thread that calls it, and tries for ever if `ulimit`
/// forbids that. So they are mapped in advance. Returns for how many of these threads there is
/// room, or throws a `std::runtime_error` if there is none.
unsigned reserve_blas_buffers(unsigned n_threads);

/// While any of these lives, BLAS is kept to the calling thread, as parallel loops need.
class SerialBlas {
public:
  SerialBlas();
  SerialBlas(const SerialBlas &) = delete;
  SerialBlas &operator=(const SerialBlas &) = delete;
  ~SerialBlas();
};

} // namespace rhoflow
