#include "solvers/analysis/constant_term.h"

namespace rhoflow {

ConstantTerm split_off_constant(const Formula &formula) {
  return Tape(formula).fold<ConstantTerm>([](const Formula &part, const ConstantTerm &a,
                                             const ConstantTerm &b,
                                             const ConstantTerm &) -> ConstantTerm {
    const auto operands = part.operands();
    switch (part.operation()) {
    case Operation::constant:
      return {part.constant_value(), 0};
    case Operation::negate:
      return {-a.constant, -a.rest};
    case Operation::add:
      return {a.constant + b.constant, a.rest + b.rest};
    case Operation::subtract:
      return {a.constant - b.constant, a.rest - b.rest};
    case Operation::multiply:
      if (operands[0].is_constant() || operands[1].is_constant())
        return {a.constant * b.constant, a.constant * b.rest + a.rest * b.constant};
      break;
    case Operation::divide:
      if (operands[1].is_constant())
        return {a.constant / b.constant, a.rest / b.constant};
      break;
    default:
      break;
    }
    return {0, part};
  });
}

} // namespace rhoflow
