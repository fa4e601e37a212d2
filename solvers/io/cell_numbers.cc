#include "solvers/io/cell_numbers.h"

#include "solvers/io/text.h"

#include <algorithm>
#include <format>

namespace rhoflow {
namespace {

constexpr std::string_view digit_characters = "0123456789";

/// Whether 1,234 or 1.234 could be a whole number with its thousands grouped.
bool looks_grouped(std::string_view cell, std::size_t mark) {
  const std::size_t first = cell.find_first_of(digit_characters);
  return cell.size() == mark + 4 && mark > first && mark <= first + 3 && cell[first] != '0' &&
         cell.find_first_not_of(digit_characters, mark + 1) == std::string_view::npos;
}

} // namespace

std::optional<double> number_in(std::string_view cell) {
  if (const auto plain = parsed<double>(cell))
    return plain;
  constexpr std::string_view typographic_minus = "−";
  std::string text(cell);
  if (text.starts_with(typographic_minus))
    text.replace(0, typographic_minus.size(), "-");
  std::ranges::replace(text, ',', '.');
  if (text.contains("D+") || text.contains("D-"))
    std::ranges::replace(text, 'D', 'e');
  return parsed<double>(text);
}

double last_digit_of(std::string_view cell) {
  std::string unit(cell);
  const std::size_t end = std::min(unit.find_first_of("eED"), unit.size());
  const std::size_t last = unit.find_last_of(digit_characters, end);
  for (std::size_t k = 0; k < end; ++k)
    if (digit_characters.contains(unit[k]))
      unit[k] = k == last ? '1' : '0';
  return std::abs(number_in(unit).value_or(0));
}

void DecimalMarks::see(std::string_view number, std::size_t line) {
  const auto found = std::ranges::find_if(number, [](char c) { return c == '.' || c == ','; });
  if (found == number.end())
    return;
  Mark &mark = *found == ',' ? comma : point;
  if (mark.example.empty())
    mark.example = std::format("'{}' in line {}", number, line);
  mark.is_decimal = mark.is_decimal || !looks_grouped(number, found - number.begin());
}

std::optional<std::string> DecimalMarks::ambiguity() const {
  if (comma.example.empty() || (comma.is_decimal && (point.example.empty() || point.is_decimal)))
    return std::nullopt;
  return std::format("{} may have a decimal mark or a thousands separator; save the numbers with "
                     "decimal points and no separators",
                     comma.is_decimal ? point.example : comma.example);
}

} // namespace rhoflow
