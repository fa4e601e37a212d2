#pragma once

#include <format>
#include <ranges>
#include <string>
#include <vector>

namespace rhoflow {

/// What a reader left out of a file, or decided about it, for the description of the problem.
using Notes = std::vector<std::string>;

/// Does nothing if nobody asked for notes.
inline void add_note(Notes *notes, std::string note) {
  if (notes)
    notes->push_back(std::move(note));
}

/// "line 3" or "lines 3, 7", cut short if there are many.
inline std::string lines_text(const std::vector<std::size_t> &lines) {
  constexpr std::size_t max_shown = 6;
  return std::format(
      "line{} {:n}{}", lines.size() == 1 ? "" : "s", lines | std::views::take(max_shown),
      lines.size() > max_shown ? std::format(" and {} more", lines.size() - max_shown) : "");
}

} // namespace rhoflow
