#pragma once

#include <cstdint>
#include <span>

namespace rhoflow {

/// Counter-based random numbers. Entry i of a filled span depends on the seed, the stream, the
/// substream, the counter and i, and on nothing else: not on the span's length, on earlier calls
/// or on threads. Different addresses give independent numbers, and so do `uniform` and `normal`
/// at one address. Numbers are made in blocks of up to 128.
struct RandomStream {
  std::uint64_t seed = 1;
  std::uint64_t stream = 0;
  std::uint64_t substream = 0;

  /// Strictly between 0 and 1, with 52 random bits.
  void uniform(std::uint64_t counter, std::span<double> values) const;
  /// Mean 0 and variance 1, to single precision, and at most 6.7 in size.
  void normal(std::uint64_t counter, std::span<double> values) const;
};

} // namespace rhoflow
