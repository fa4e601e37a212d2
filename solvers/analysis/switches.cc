#include "solvers/analysis/switches.h"

#include "solvers/analysis/bounds.h"

#include <numbers>

namespace rhoflow {
namespace {

std::optional<Switch> own_switch(const Formula &part) {
  const auto operands = part.operands();
  const auto difference = [&] {
    return operands[0].is_constant() ? operands[1] - operands[0] : operands[0] - operands[1];
  };
  switch (part.operation()) {
  case Operation::abs:
    return Switch{operands[0]};
  case Operation::min:
  case Operation::max:
    return Switch{difference()};
  case Operation::sign:
  case Operation::atan2:
    return Switch{operands[0], false, true};
  case Operation::less:
  case Operation::less_equal:
    return Switch{difference(), false, true};
  case Operation::floor:
    return Switch{operands[0], true, true};
  case Operation::mod:
    return Switch{operands[0] / operands[1], true, true};
  default:
    return std::nullopt;
  }
}

/// Where a function of variable 0 changes sign, each to round-off. Interval bounds separate
/// changes that are arbitrarily close, until a budget is spent.
std::vector<double> sign_changes(const Formula &function, Interval range) {
  const Tape tape(function);
  const auto is_positive = [&](double x) {
    return bounds(tape, std::array{Interval{x, x}}).lower > 0;
  };
  std::vector<double> changes;
  std::vector<Interval> level{range};
  constexpr std::size_t max_pieces = 16'384;
  bool crowded = false;
  for (int depth = 0; !level.empty(); ++depth) {
    crowded = crowded || level.size() > max_pieces;
    std::vector<Interval> next;
    for (const Interval piece : level) {
      const Interval values = bounds(tape, std::array{piece});
      if (values.lower > 0 || values.upper <= 0)
        continue;
      const double middle = piece.centre();
      const bool tiny = depth >= 100 || middle <= piece.lower || middle >= piece.upper;
      if ((crowded || tiny) && is_positive(piece.lower) == is_positive(piece.upper)) {
        // Evenly spaced changes could all hide in pairs, and then nothing would show their number.
        for (const double fraction : {0.382, 0.577, 0.854})
          if (!tiny && is_positive(piece.at(fraction)) != is_positive(piece.lower)) {
            next.push_back({piece.lower, piece.at(fraction)});
            break;
          }
        continue;
      }
      if (tiny)
        changes.push_back(middle);
      else if (crowded)
        next.push_back(is_positive(middle) == is_positive(piece.lower)
                           ? Interval{middle, piece.upper}
                           : Interval{piece.lower, middle});
      else
        next.insert(next.end(), {{piece.lower, middle}, {middle, piece.upper}});
    }
    level = std::move(next);
  }
  return changes;
}

} // namespace

Formula Switch::level_set() const {
  return at_integers ? Formula::apply(Operation::sin, {std::numbers::pi * function}) : function;
}

std::vector<Switch> switching_functions(const Formula &formula) {
  std::vector<Switch> found;
  std::vector<Formula> level_sets;
  for (const auto &step : Tape(formula).steps)
    if (const auto one = own_switch(step.formula); one && !one->function.is_constant()) {
      found.push_back(*one);
      level_sets.push_back(one->level_set());
    }

  const Tape tape(level_sets);
  std::vector<Switch> distinct;
  std::vector<std::optional<std::size_t>> position(tape.steps.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    auto &earlier = position[tape.results[i]];
    if (!earlier) {
      earlier = distinct.size();
      distinct.push_back(found[i]);
    }
    distinct[*earlier].may_jump |= found[i].may_jump;
  }
  return distinct;
}

std::vector<double> sign_changes(const Formula &function, unsigned variable, Interval range) {
  std::vector<double> changes =
      sign_changes(function.substitute(std::vector(variable + 1, Formula::variable(0))), range);
  std::ranges::sort(changes);
  return changes;
}

std::vector<double> switch_positions(const Formula &formula, unsigned variable, Interval range) {
  std::vector<double> positions;
  for (const Switch &one : switching_functions(formula))
    if (one.function.variables() == std::vector{variable})
      positions.append_range(sign_changes(one.level_set(), variable, range));
  std::ranges::sort(positions);
  const auto coincide = [](double a, double b) {
    return b - a <= 1e-14 * std::max(std::abs(a), std::abs(b));
  };
  positions.erase(std::unique(positions.begin(), positions.end(), coincide), positions.end());
  return positions;
}

std::vector<Formula> terms_of(const Formula &formula) {
  using enum Operation;
  const Tape tape(formula);
  std::vector<bool> is_summed(tape.steps.size());
  is_summed[tape.results.front()] = true;
  std::vector<Formula> terms;
  for (std::size_t i = tape.steps.size(); i-- > 0;) {
    const auto &[part, places] = tape.steps[i];
    if (!is_summed[i] || part.is_constant())
      continue;
    const Operation operation = part.operation();
    const auto operands = part.operands();
    if (operation == add || operation == subtract || operation == negate ||
        (operation == multiply && std::ranges::any_of(operands, &Formula::is_constant)) ||
        (operation == divide && operands[1].is_constant()))
      for (const unsigned place : std::span(places).first(operands.size()))
        is_summed[place] = true;
    else
      terms.push_back(part);
  }
  return terms;
}

} // namespace rhoflow
