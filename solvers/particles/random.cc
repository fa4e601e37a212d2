#include "solvers/particles/random.h"

#include "solvers/formula/simd.h"

#include <Random123/threefry.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

namespace rhoflow {
namespace {

/// The authors of Threefry found 12 rounds enough to pass BigCrush.
using Generator = r123::Threefry4x64_R<13>;

constexpr std::size_t n_calls = 16;
constexpr std::size_t n_words = 4 * n_calls;
using Words = std::array<std::uint64_t, n_words>;

enum Law : std::uint64_t { uniform_law, normal_law };

void fill_words(const RandomStream &address, Law law, std::uint64_t counter, std::uint64_t block,
                Words &words) {
  const Generator::key_type key{{address.seed, address.stream, address.substream, law}};
#pragma GCC unroll 1
  for (std::uint64_t i = 0; i < n_calls; ++i) {
    const auto bits = Generator()({{block * n_calls + i, counter, 0, 0}}, key);
    for (std::size_t k = 0; k < 4; ++k)
      words[k * n_calls + i] = bits[k];
  }
}

/// The polynomial with these coefficients, lowest power first.
template <class... Higher>
float horner(float x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0)
    return lowest;
  else
    return lowest + x * horner(x, higher...);
}

/// log(m 2^e) with m near 1, from the series of log m = 2 atanh((m - 1)/(m + 1)).
float logarithm(float x) {
  constexpr auto root_half = std::bit_cast<std::int32_t>(std::numbers::sqrt2_v<float> / 2);
  const std::int32_t exponent = (std::bit_cast<std::int32_t>(x) - root_half) >> 23;
  const auto m = std::bit_cast<float>(std::bit_cast<std::int32_t>(x) - exponent * (1 << 23));
  const float s = (m - 1) / (m + 1);
  return static_cast<float>(exponent) * std::numbers::ln2_v<float> +
         s * horner(s * s, 2.F, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9);
}

/// Box and Muller's transform, in single precision because twice as many values fit a register.
/// The angle covers half a circle, where Taylor's series converge fast, and one bit picks the half.
void words_to_normals(const Words &words, double *values) {
  for (std::size_t i = 0; i < n_words; ++i) {
    const auto radial = static_cast<std::int32_t>(words[i] >> 33);
    const auto angular = static_cast<std::int32_t>(words[i]);
    const float size = std::sqrt(-2 * logarithm((static_cast<float>(radial) + 0.5F) * 0x1p-31F));
    const float radius = (angular & 1) != 0 ? size : -size;
    const float angle = static_cast<float>(angular) * (std::numbers::pi_v<float> * 0x1p-32F);
    const float square = angle * angle;
    values[i] =
        radius * angle *
        horner(square, 1.F, -1.F / 6, 1.F / 120, -1.F / 5040, 1.F / 362880, -1.F / 39916800);
    values[n_words + i] = radius * horner(square, 1.F, -1.F / 2, 1.F / 24, -1.F / 720, 1.F / 40320,
                                          -1.F / 3628800, 1.F / 479001600);
  }
}

void words_to_uniforms(const Words &words, double *values) {
  constexpr auto one = std::bit_cast<std::uint64_t>(1.0);
  for (std::size_t i = 0; i < n_words; ++i)
    values[i] = std::bit_cast<double>(one | words[i] >> 12) - (1 - 0x1p-53);
}

template <Law law>
void fill(const RandomStream &address, std::uint64_t counter, std::span<double> values) {
  constexpr std::size_t block_size = law == normal_law ? 2 * n_words : n_words;
  simd::dispatch([&](auto) {
    alignas(64) Words words;
    alignas(64) std::array<double, block_size> last_block;
    for (std::size_t first = 0; first < values.size(); first += block_size) {
      const bool fits = first + block_size <= values.size();
      double *const block = fits ? &values[first] : last_block.data();
      fill_words(address, law, counter, first / block_size, words);
      if constexpr (law == normal_law)
        words_to_normals(words, block);
      else
        words_to_uniforms(words, block);
      if (!fits)
        std::copy_n(block, values.size() - first, &values[first]);
    }
  });
}

} // namespace

void RandomStream::uniform(std::uint64_t counter, std::span<double> values) const {
  fill<uniform_law>(*this, counter, values);
}

void RandomStream::normal(std::uint64_t counter, std::span<double> values) const {
  fill<normal_law>(*this, counter, values);
}

} // namespace rhoflow
