#pragma once

#include <array>
#include <charconv>
#include <cmath>
#include <format>
#include <ranges>
#include <string>

namespace rhoflow {

/// The texts with `separator` between them.
template <std::ranges::input_range Texts>
std::string joined(Texts &&texts, std::string_view separator) {
  return {std::from_range, std::forward<Texts>(texts) | std::views::join_with(separator)};
}

/// The fewest digits that read back as `value`, with an exponent only outside [1e-4, 1e16).
/// Stored tables and checkpoints spell numbers so; `std::format` would write 100000 as 1e+05.
inline std::string decimal(double value) {
  const double size = std::abs(value);
  const bool is_plain = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> text;
  return {text.data(),
          std::to_chars(text.data(), text.data() + text.size(), value,
                        is_plain ? std::chars_format::fixed : std::chars_format::scientific)
              .ptr};
}

} // namespace rhoflow
