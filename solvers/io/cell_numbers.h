#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace rhoflow {

/// The finite number in a table's cell. It may have a decimal comma, a typographic minus sign, or
/// Fortran's D for an exponent.
std::optional<double> number_in(std::string_view cell);

/// The value of one unit in the last digit of the number in a cell.
double last_digit_of(std::string_view cell);

/// Notices when a file leaves open whether its points and commas are decimal marks.
class DecimalMarks {
public:
  void see(std::string_view number, std::size_t line);
  std::optional<std::string> ambiguity() const;

private:
  struct Mark {
    std::string example;
    bool is_decimal = false;
  };
  Mark point;
  Mark comma;
};

} // namespace rhoflow
