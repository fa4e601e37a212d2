#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

/// Vector instructions chosen at run time. Debian's deal.II is built without any.
namespace rhoflow::simd {

constexpr unsigned max_lanes = 8;

template <unsigned n>
using Lanes = std::integral_constant<unsigned, n>;

template <unsigned lanes>
struct PackOf {
  using Type [[gnu::vector_size(sizeof(double) * lanes)]] = double;
};

/// `lanes` doubles, with the arithmetic of one.
template <unsigned lanes>
using Pack = typename PackOf<lanes>::Type;

template <unsigned lanes>
Pack<lanes> load(const double *from) {
  Pack<lanes> pack;
  std::memcpy(&pack, from, sizeof pack);
  return pack;
}

template <class AnyPack>
void store(double *to, const AnyPack &pack) {
  std::memcpy(to, &pack, sizeof pack);
}

template <class AnyPack>
double sum(const AnyPack &pack) {
  double total = 0;
  for (unsigned lane = 0; lane < sizeof pack / sizeof(double); ++lane)
    total += pack[lane];
  return total;
}

constexpr std::size_t round_up(std::size_t n, std::size_t multiple = max_lanes) {
  return (n + multiple - 1) / multiple * multiple;
}

/// The number of doubles in this processor's widest register.
unsigned n_lanes();

#ifdef __x86_64__
template <class Kernel>
[[gnu::target("avx512f,avx512dq,avx512vl,avx2,fma"),
  gnu::flatten]] void run_avx512(const Kernel &kernel) {
  kernel(Lanes<8>());
}

template <class Kernel>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_avx2(const Kernel &kernel) {
  kernel(Lanes<4>());
}
#endif

/// Calls `kernel(Lanes<n_lanes()>())`. The kernel and all that it inlines are compiled once for
/// each instruction set, so plain loops in it are vectorised too. Keep it small, and start no
/// threads inside it.
template <class Kernel>
void dispatch(const Kernel &kernel) {
#ifdef __x86_64__
  if (n_lanes() == 8)
    return run_avx512(kernel);
  if (n_lanes() == 4)
    return run_avx2(kernel);
#endif
  kernel(Lanes<2>());
}

} // namespace rhoflow::simd

// glibc declares its vector functions only under -ffast-math, which would hide NaNs from us.
#if defined(__x86_64__) && !defined(__clang__)
extern "C" {
#define RHOFLOW_VECTOR_FUNCTION [[gnu::simd("notinbranch")]] double
RHOFLOW_VECTOR_FUNCTION exp(double) noexcept;
RHOFLOW_VECTOR_FUNCTION log(double) noexcept;
RHOFLOW_VECTOR_FUNCTION log1p(double) noexcept;
RHOFLOW_VECTOR_FUNCTION sin(double) noexcept;
RHOFLOW_VECTOR_FUNCTION cos(double) noexcept;
RHOFLOW_VECTOR_FUNCTION tan(double) noexcept;
RHOFLOW_VECTOR_FUNCTION asin(double) noexcept;
RHOFLOW_VECTOR_FUNCTION acos(double) noexcept;
RHOFLOW_VECTOR_FUNCTION atan(double) noexcept;
RHOFLOW_VECTOR_FUNCTION sinh(double) noexcept;
RHOFLOW_VECTOR_FUNCTION cosh(double) noexcept;
RHOFLOW_VECTOR_FUNCTION tanh(double) noexcept;
RHOFLOW_VECTOR_FUNCTION asinh(double) noexcept;
RHOFLOW_VECTOR_FUNCTION acosh(double) noexcept;
RHOFLOW_VECTOR_FUNCTION atanh(double) noexcept;
RHOFLOW_VECTOR_FUNCTION erf(double) noexcept;
RHOFLOW_VECTOR_FUNCTION erfc(double) noexcept;
RHOFLOW_VECTOR_FUNCTION pow(double, double) noexcept;
RHOFLOW_VECTOR_FUNCTION atan2(double, double) noexcept;
#undef RHOFLOW_VECTOR_FUNCTION
}
#endif
