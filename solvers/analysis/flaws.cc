#include "solvers/analysis/flaws.h"

#include "solvers/analysis/switches.h"
#include "solvers/formula/evaluator.h"
#include "solvers/formula/phrases.h"

#include <format>
#include <random>

namespace rhoflow {
namespace {

/// The sum of |g| over functions g whose changes of sign include the formula's poles.
Formula pole_marker(const Formula &formula) {
  using enum Operation;
  const Tape tape(formula);
  std::vector<bool> is_divisor(tape.steps.size());
  std::vector<Formula> terms;
  for (std::size_t i = tape.steps.size(); i-- > 0;) {
    const auto &[part, operands] = tape.steps[i];
    const Operation operation = part.operation();
    const auto divides_by = [&, &operands = operands](unsigned k) {
      is_divisor[operands[k]] = true;
    };
    if (operation == divide)
      divides_by(1);
    if (operation == power && part.operands()[1].is_constant() &&
        part.operands()[1].constant_value() < 0)
      divides_by(0);
    if (operation == tan)
      terms.push_back(Formula::apply(cos, {part.operands()[0]}));
    if (!is_divisor[i] || part.is_constant())
      continue;
    // A square has no change of sign, but its base does.
    if (operation == multiply)
      divides_by(1);
    if (std::ranges::count(std::array{multiply, divide, power, negate, abs, sqrt}, operation) > 0)
      divides_by(0);
    else
      terms.push_back(part);
  }
  Formula marker;
  for (const Formula &term : terms)
    marker = marker + Formula::apply(abs, {term});
  return marker;
}

bool overflows_at(const Tape &tape, std::span<const double> point) {
  bool overflows = false;
  tape.fold<double>([&](const Formula &part, double a, double b, double c) {
    if (part.operands().empty())
      return part.is_constant() ? part.constant_value() : point[part.variable_index()];
    const double value = compute(part.operation(), a, b, c);
    overflows |= std::isinf(value) || (part.operation() == Operation::exp && value == 0);
    return value;
  });
  return overflows;
}

/// Flaws on a segment, with the fraction along it as their only coordinate.
std::vector<Flaw> flaws_along(const Formula &formula, const Formula &marker) {
  const Evaluator evaluator(formula);
  std::vector<Flaw> flaws;
  std::vector<double> places(64);
  for (std::size_t i = 0; i < places.size(); ++i)
    places[i] = i / (places.size() - 1.0);
  const auto samples = evaluator(std::array{Argument(places)}, places.size());
  std::optional<Tape> tape;
  for (std::size_t i = 0; i < places.size(); ++i)
    if (std::isnan(samples[i]) &&
        !overflows_at(tape ? *tape : tape.emplace(formula), {&places[i], 1}))
      flaws.push_back({{places[i]}, samples[i]});

  for (const double s : switch_positions(marker, 0, {0, 1})) {
    // Round-off in 0/0 could pass for growth at one distance, but hardly at both.
    places = {s - 1e-10, s - 1e-8, s - 1e-6, s + 1e-10, s + 1e-8, s + 1e-6};
    const auto values = evaluator(std::array{Argument(places)}, places.size());
    const auto grows = [&](std::size_t k) {
      return std::abs(values[k]) > 70 * std::abs(values[k + 1]) &&
             std::abs(values[k + 1]) > 70 * std::abs(values[k + 2]);
    };
    if (grows(0) || grows(3))
      flaws.push_back(
          {{s}, (grows(0) && values[0] < 0) || (grows(3) && values[3] < 0) ? -infinity : infinity});
  }
  return flaws;
}

std::string flaw_text(const Flaw &flaw, const Formula &formula, const Box &box,
                      std::span<const std::string> names) {
  std::vector<std::string> coordinates;
  for (const unsigned i : formula.variables())
    if (coordinates.size() < 6)
      coordinates.push_back(
          std::format("{} = {:.6g}", names[i],
                      std::abs(flaw.point[i]) < 1e-13 * box[i].width() ? 0 : flaw.point[i]));
  return std::format("the formula {} at {}", std::isnan(flaw.value) ? "is undefined" : "has a pole",
                     joined(coordinates, ", "));
}

} // namespace

void require_no_flaw(const Formula &formula, const Box &box, std::span<const std::string> names,
                     const FlawFilter &matters) {
  if (formula.is_constant())
    return;
  const Formula marker = pole_marker(formula);
  std::mt19937_64 generator(1);
  std::uniform_real_distribution<double> uniform;
  const std::size_t n_trials =
      box.size() == 1 ? 2 : std::clamp<std::size_t>(50'000 / Tape(formula).steps.size(), 2, 16);
  for (std::size_t trial = 0; trial < n_trials; ++trial) {
    // Every other segment runs between about opposite corners, and so crosses most planes.
    const auto inset = [&] {
      const double share = trial == 0 ? 0 : std::pow(uniform(generator), trial % 2 == 0 ? 12 : 1);
      return std::clamp(share, 1e-5, 1 - 1e-5);
    };
    std::vector<Formula> segment;
    for (const Interval &side : box) {
      std::array ends{side.at(inset()), side.at(1 - inset())};
      const unsigned first = trial == 0 ? 0 : generator() % 2;
      segment.push_back(ends[first] + (ends[1 - first] - ends[first]) * Formula::variable(0));
    }
    for (Flaw &flaw : flaws_along(formula.substitute(segment), marker.substitute(segment))) {
      const std::array fraction{flaw.point[0]};
      flaw.point.resize(box.size());
      std::ranges::transform(segment, flaw.point.begin(),
                             [&](const Formula &coordinate) { return coordinate(fraction); });
      if (!matters || matters(flaw))
        throw FormulaError(flaw_text(flaw, formula, box, names));
    }
  }
}

} // namespace rhoflow
