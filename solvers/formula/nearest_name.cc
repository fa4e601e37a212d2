#include "solvers/formula/nearest_name.h"

#include <algorithm>
#include <cctype>
#include <vector>

namespace rhoflow {
namespace {

/// Insertions, deletions, replacements and swaps of neighbours, ignoring letter case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector distance(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i)
    for (std::size_t j = 0; j <= b.size(); ++j) {
      std::size_t best = std::max(i, j);
      if (i > 0 && j > 0)
        best = std::min({distance[i - 1][j] + 1, distance[i][j - 1] + 1,
                         distance[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        best = std::min(best, distance[i - 2][j - 2] + 1);
      distance[i][j] = best;
    }
  return distance.back().back();
}

} // namespace

std::string suggestion(std::string_view typed, std::span<const std::string> candidates) {
  constexpr std::size_t longest_compared = 80;
  typed = typed.substr(0, longest_compared);
  std::size_t least = typed.size() / 2 + 2;
  std::string advice;
  for (const std::string &candidate : candidates) {
    const auto distance = edit_distance(typed, candidate.substr(0, longest_compared));
    if (distance < least) {
      least = distance;
      advice = "; did you mean '" + candidate + "'?";
    }
  }
  return advice;
}

} // namespace rhoflow
