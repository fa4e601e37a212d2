#include "solvers/formula/evaluator.h"

#include "solvers/formula/simd.h"

#include <boost/align/aligned_allocator.hpp>

#include <cassert>
#include <limits>

namespace rhoflow {
namespace {

constexpr std::size_t block_size = 128;

Formula integer_power(const Formula &base, unsigned exponent) {
  if (exponent == 0)
    return 1;
  const Formula half = integer_power(base, exponent / 2);
  return half * half * (exponent % 2 == 1 ? base : 1);
}

/// Replaces small whole and half powers, and division by a constant, by cheaper operations.
Formula cheapened(const Formula &formula) {
  return Tape(formula).fold<Formula>([](const Formula &part, const Formula &a, const Formula &b,
                                        const Formula &c) {
    if (part.operation() == Operation::divide && b.is_constant() &&
        std::isnormal(1 / b.constant_value()))
      return a * (1 / b.constant_value());
    if (part.operation() == Operation::power && b.is_constant()) {
      const double size = std::abs(b.constant_value());
      if (size <= 32 && 2 * size == std::floor(2 * size)) {
        const Formula root = size == std::floor(size) ? 1 : Formula::apply(Operation::sqrt, {a});
        const Formula product = integer_power(a, static_cast<unsigned>(size)) * root;
        return b.constant_value() < 0 ? 1 / product : product;
      }
    }
    return part.with_operands(a, b, c);
  });
}

std::vector<std::size_t> last_uses(const Tape &tape) {
  constexpr auto for_ever = std::numeric_limits<std::size_t>::max();
  std::vector<std::size_t> last_use(tape.steps.size(), for_ever);
  for (std::size_t i = 0; i < tape.steps.size(); ++i)
    for (std::size_t k = 0; k < tape.steps[i].formula.operands().size(); ++k)
      if (!tape.steps[i].formula.operands()[k].operands().empty())
        last_use[tape.steps[i].operands[k]] = i;
  for (const unsigned result : tape.results)
    last_use[result] = for_ever;
  return last_use;
}

} // namespace

Evaluator::Evaluator(std::span<const Formula> formulas) {
  std::vector<Formula> cheaper(formulas.size());
  std::ranges::transform(formulas, cheaper.begin(), cheapened);
  const Tape tape(cheaper);

  std::vector<unsigned> register_of(tape.steps.size());
  for (std::size_t i = 0; i < tape.steps.size(); ++i)
    if (const Formula &part = tape.steps[i].formula; part.is_constant()) {
      register_of[i] = n_constants++;
      constant_registers.insert(constant_registers.end(), block_size, part.constant_value());
    }
  n_registers = n_constants;

  auto last_use = last_uses(tape);
  std::vector<unsigned> free_registers;
  for (std::size_t i = 0; i < tape.steps.size(); ++i) {
    const auto &[part, operands] = tape.steps[i];
    if (part.operation() == Operation::variable) {
      register_of[i] = n_registers++;
      variable_registers.emplace_back(part.variable_index(), register_of[i]);
    } else if (!part.is_constant()) {
      for (const unsigned operand : operands)
        if (last_use[operand] == i) {
          free_registers.push_back(register_of[operand]);
          last_use[operand] = 0;
        }
      if (free_registers.empty())
        free_registers.push_back(n_registers++);
      register_of[i] = free_registers.back();
      free_registers.pop_back();
      instructions.push_back(
          {part.operation(),
           register_of[i],
           {register_of[operands[0]], register_of[operands[1]], register_of[operands[2]]}});
    }
  }
  for (const unsigned result : tape.results)
    result_registers.push_back(register_of[result]);
}

void Evaluator::operator()(std::span<const Argument> arguments, std::size_t n_points,
                           std::span<double *const> results) const {
  assert(results.size() == result_registers.size());
  thread_local std::vector<double, boost::alignment::aligned_allocator<double, 64>> workspace;
  workspace.resize(std::max(workspace.size(), (n_registers - n_constants) * block_size));
  double *const scratch = workspace.data();
  const auto write = [&](unsigned index) { return scratch + (index - n_constants) * block_size; };
  const auto read = [&](unsigned index) -> const double * {
    return index < n_constants ? &constant_registers[index * block_size] : write(index);
  };

  simd::dispatch([&](auto) {
    for (std::size_t first = 0; first < n_points; first += block_size) {
      const std::size_t count = std::min(block_size, n_points - first);
      // Whole registers only: a scalar remainder loop would round differently.
      const std::size_t padded = simd::round_up(count);
      for (const auto &[variable, index] : variable_registers) {
        const Argument &argument = arguments[variable];
        double *const values = write(index);
        if (argument.values) {
          std::copy_n(argument.values + first, count, values);
          std::fill(values + count, values + padded, values[0]);
        } else if (first == 0)
          std::fill_n(values, padded, argument.shared);
      }
      for (const Instruction &instruction : instructions) {
        double *const result = write(instruction.result);
        const double *const a = read(instruction.operands[0]);
        const double *const b = read(instruction.operands[1]);
        const double *const c = read(instruction.operands[2]);
        with_meaning(instruction.operation, [&](const auto &meaning) {
#pragma omp simd
          for (std::size_t i = 0; i < padded; ++i)
            result[i] = meaning(a[i], b[i], c[i]);
        });
      }
      for (std::size_t k = 0; k < results.size(); ++k)
        std::copy_n(read(result_registers[k]), count, results[k] + first);
    }
  });
}

std::vector<double> Evaluator::operator()(std::span<const Argument> arguments,
                                          std::size_t n_points) const {
  std::vector<double> values(n_points);
  (*this)(arguments, n_points, std::array{values.data()});
  return values;
}

double Evaluator::cost() const {
  double total = variable_registers.size() + result_registers.size();
  for (const Instruction &instruction : instructions) {
    const Operation operation = instruction.operation;
    const bool transcendental = (operation >= Operation::exp && operation < Operation::add) ||
                                operation == Operation::power || operation == Operation::atan2;
    total += transcendental ? 12 : 1;
  }
  return total;
}

} // namespace rhoflow
