#include "solvers/formula/formula.h"

#include <format>
#include <utility>

namespace rhoflow {
namespace {

enum class Binding { comparison, sum, sign, product, power, atom };

Binding binding(const Formula &formula) {
  switch (formula.operation()) {
  case Operation::less:
  case Operation::less_equal:
  case Operation::equal:
  case Operation::not_equal:
    return Binding::comparison;
  case Operation::add:
  case Operation::subtract:
    return Binding::sum;
  case Operation::negate:
    return Binding::sign;
  case Operation::multiply:
  case Operation::divide:
    return Binding::product;
  case Operation::power:
    return Binding::power;
  default:
    return formula.is_constant() && formula.constant_value() < 0 ? Binding::sign : Binding::atom;
  }
}

struct Printer {
  std::span<const std::string> names;
  std::string text = {};

  void print_operand(const Formula &operand, bool bracketed) {
    text += bracketed ? "(" : "";
    print(operand);
    text += bracketed ? ")" : "";
  }

  void print_call(const Formula &call) {
    text += spelling(call.operation());
    const char *separator = "(";
    for (const Formula &operand : call.operands()) {
      text += std::exchange(separator, ", ");
      print(operand);
    }
    text += ')';
  }

  void print_infix(const Formula &formula) {
    const Binding own = binding(formula);
    const Binding left = binding(formula.operands()[0]);
    const bool chains = own == Binding::sum || own == Binding::product;
    const char *space = own <= Binding::sum ? " " : "";
    print_operand(formula.operands()[0],
                  chains ? left < own && left != Binding::sign : left <= own);
    text += std::format("{0}{1}{0}", space, spelling(formula.operation()));
    print_operand(formula.operands()[1], binding(formula.operands()[1]) <= own);
  }

  void print(const Formula &formula) {
    // Chained comparisons share their operands, so the text can double with each level.
    constexpr std::size_t longest = 1'000'000;
    if (text.size() > longest)
      text += "...";
    else if (formula.is_constant())
      text += std::format("{:.12g}", formula.constant_value());
    else if (formula.operation() == Operation::variable)
      text += names[formula.variable_index()];
    else if (formula.operation() == Operation::negate) {
      text += '-';
      print_operand(formula.operands()[0], binding(formula.operands()[0]) <= Binding::sign);
    } else if (binding(formula) == Binding::atom)
      print_call(formula);
    else
      print_infix(formula);
  }
};

} // namespace

std::string Formula::text(std::span<const std::string> names) const {
  Printer printer{names};
  printer.print(*this);
  return printer.text;
}

} // namespace rhoflow
