#include "solvers/formula/operation.h"

#include <array>
#include <cctype>
#include <utility>

namespace rhoflow {
namespace {

using enum Operation;

constexpr auto spellings = std::to_array<std::pair<Operation, std::string_view>>(
    {{negate, "-"},    {abs, "abs"},     {sign, "sign"},         {floor, "floor"},
     {sqrt, "sqrt"},   {exp, "exp"},     {log, "log"},           {sin, "sin"},
     {cos, "cos"},     {tan, "tan"},     {asin, "asin"},         {acos, "acos"},
     {atan, "atan"},   {sinh, "sinh"},   {cosh, "cosh"},         {tanh, "tanh"},
     {erf, "erf"},     {add, "+"},       {softplus, "softplus"}, {sigmoid, "sigmoid"},
     {subtract, "-"},  {multiply, "*"},  {divide, "/"},          {power, "^"},
     {min, "min"},     {max, "max"},     {mod, "mod"},           {atan2, "atan2"},
     {less, "<"},      {equal, "=="},    {less_equal, "<="},     {not_equal, "!="},
     {asinh, "asinh"}, {acosh, "acosh"}, {atanh, "atanh"},       {erfc, "erfc"},
     {select, "if"}});

} // namespace

std::string_view spelling(Operation operation) {
  for (const auto &[known, text] : spellings)
    if (known == operation)
      return text;
  return {};
}

std::optional<Operation> function_named(std::string_view name) {
  for (const auto &[operation, text] : spellings)
    if (text == name)
      return operation;
  return std::nullopt;
}

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  for (const auto &[operation, text] : spellings)
    if (std::isalpha(text.front()))
      names.emplace_back(text);
  return names;
}

} // namespace rhoflow
