#pragma once

#include "solvers/formula/formula.h"

#include <map>

namespace rhoflow {

using Constants = std::map<std::string, double, std::less<>>;

/// `variables[i]` is the name of variable i. Throws a `FormulaError` that points at the column.
Formula parse_formula(std::string_view text, std::span<const std::string> variables = {},
                      const Constants &constants = {});

/// Letters, digits, underscores and non-ASCII letters, not starting with a digit.
bool is_name(std::string_view text);

} // namespace rhoflow
