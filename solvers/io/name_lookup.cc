#include "solvers/io/name_lookup.h"

#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"

#include <algorithm>
#include <format>
#include <ranges>

namespace rhoflow {

std::vector<std::size_t> names_like(std::string_view typed, std::span<const std::string> names) {
  std::vector<std::size_t> positions;
  for (std::size_t k = 0; k < names.size(); ++k)
    if (names[k] == typed)
      positions.push_back(k);
  if (!positions.empty())
    return positions;
  const std::string wanted = folded(typed);
  for (std::size_t k = 0; k < names.size(); ++k)
    if (folded(names[k]) == wanted)
      positions.push_back(k);
  return positions;
}

std::vector<std::string> listed_names(std::string_view list, std::span<const std::string> names) {
  std::vector<std::string_view> pieces;
  for (const auto piece : std::views::split(list, ','))
    pieces.emplace_back(piece);
  if (!pieces.empty() && trimmed(pieces.back()).empty())
    pieces.pop_back();
  const auto item = [&](std::size_t first, std::size_t last) {
    return trimmed({pieces[first].begin(), pieces[last].end()});
  };
  const auto is_name = [&](std::string_view text) { return !names_like(text, names).empty(); };
  const auto is_quoted = [](std::string_view text) {
    return text.starts_with('"') && text.size() > 1 && text.find('"', 1) == text.size() - 1;
  };
  std::size_t most_commas = 0;
  for (const std::string &name : names)
    most_commas = std::max<std::size_t>(most_commas, std::ranges::count(name, ','));

  std::vector<std::string> items;
  for (std::size_t first = 0, last = 0; first < pieces.size(); first = last + 1) {
    last = std::min(first + most_commas, pieces.size() - 1);
    while (last > first && !is_name(item(first, last)) && !is_quoted(item(first, last)))
      --last;
    const std::string_view text = item(first, last);
    if (last > first &&
        std::ranges::all_of(std::span(pieces).subspan(first, last - first + 1), is_name))
      throw InputError(std::format("'{}' is one name, and also a list of others; put each name in "
                                   "double quotes, with a comma after it",
                                   text));
    items.emplace_back(is_quoted(text) ? text.substr(1, text.size() - 2) : text);
  }
  return items;
}

std::string quoted_names(std::span<const std::string> names) {
  constexpr std::size_t max_shown = 12;
  std::string text;
  for (const std::string &name : names | std::views::take(max_shown))
    text += std::format("{}'{}'", text.empty() ? "" : ", ", printable(name));
  return names.size() > max_shown ? std::format("{} and {} more", text, names.size() - max_shown)
                                  : text;
}

} // namespace rhoflow
