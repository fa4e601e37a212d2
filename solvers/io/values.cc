#include "solvers/io/values.h"

#include "solvers/formula/nearest_name.h"
#include "solvers/formula/phrases.h"
#include "solvers/io/text.h"

#include <charconv>
#include <format>

namespace rhoflow {
namespace {

constexpr std::size_t max_output_times = 100'000;
constexpr std::size_t max_names = 5000;
constexpr std::size_t max_averages = 10'000;
constexpr std::size_t max_probes = 10'000;
constexpr double max_results = 2e6;
constexpr double max_time_steps = 1e7;

std::vector<std::string> at_most(std::size_t limit, const Key &key,
                                 std::vector<std::string> items) {
  if (items.size() > limit)
    throw InputError(key, std::format("the limit is {}, and there are {}", limit, items.size()));
  return items;
}

void require_name(const Key &key, std::string_view text) {
  if (!is_name(text))
    throw InputError(key, std::format("'{}' is not a name: use letters, digits and underscores, "
                                      "and do not start with a digit",
                                      text));
}

void require_free_name(const Key &key, std::string_view name, const Constants &constants) {
  require_name(key, name);
  if (name == "pi" || name == "inf" || constants.contains(name))
    throw InputError(key, std::format("'{}' already names a constant", name));
}

/// The name and the formula in "name = formula" or "name: formula".
std::pair<std::string, std::string> named_item(const Key &key, const std::string &item, char mark) {
  const std::size_t position = item.find(mark);
  if (position == std::string::npos)
    throw InputError(key, std::format("expected 'name{} formula', found '{}'", mark, item));
  return {std::string(trimmed(item.substr(0, position))),
          std::string(trimmed(item.substr(position + 1)))};
}

void require_finite(const Key &key, const Formula &formula) {
  if (formula.is_constant() && std::isinf(formula.constant_value()))
    throw InputError(key, "the formula is infinite");
}

/// Rounds to 15 digits, so that the third time of 0.1:0.1:1 is the 0.3 that people look for.
double as_typed(double value) {
  const std::string digits = std::format("{:.15g}", value);
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

std::size_t to_choice(const Key &key, const std::string &value, const Names &options) {
  const auto match = std::ranges::find(options, folded(value));
  if (match == options.end())
    throw InputError(key, std::format("'{}' is not one of {}{}", value, joined(options, ", "),
                                      suggestion(value, options)));
  return match - options.begin();
}

} // namespace

Values::Values(const ParameterFile &file) : file(file) {
  for (const std::string &item : split_list(file.text(keys::constants), ',')) {
    const auto [name, formula] = named_item(keys::constants, item, '=');
    require_free_name(keys::constants, name, constants);
    const double value = to_number(keys::constants, formula);
    constants[name] = value;
  }
}

Formula Values::parse(const Key &key, std::string_view text, const Names &variables) const {
  Formula formula = blaming(key, [&] { return parse_formula(text, variables, constants); });
  for (const Tape::Step &step : Tape(formula).steps)
    if (step.formula.is_constant() && std::isnan(step.formula.constant_value()))
      throw InputError(key, std::format("'{:.100}' {}is undefined", text,
                                        formula.is_constant() ? "" : "has a constant part that "));
  return formula;
}

double Values::to_number(const Key &key, std::string_view text) const {
  return parse(key, text, {}).constant_value();
}

std::uint64_t Values::to_whole(const Key &key, std::string_view text, std::uint64_t least,
                               std::uint64_t most) const {
  // Plain digits are read exactly: a double holds only 53 bits of a seed.
  std::uint64_t whole = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), whole);
  bool is_whole = error == std::errc() && end == text.end();
  if (!is_whole) {
    const double value = to_number(key, text);
    is_whole = value >= 0 && value < 0x1p64 && value == std::floor(value);
    whole = is_whole ? static_cast<std::uint64_t>(value) : 0;
  }
  if (!is_whole || whole < least || whole > most)
    throw InputError(
        key, std::format("expected a whole number from {} to {}, found '{}'", least, most, text));
  return whole;
}

Point Values::to_point(const Key &key, std::string_view text, std::size_t size) const {
  Point point;
  for (const std::string &item : split_list(text, ','))
    point.push_back(to_number(key, item));
  if (point.size() != size)
    throw InputError(key, std::format("expected {} number{}, found '{}'; commas separate numbers, "
                                      "and semicolons separate points",
                                      size, size == 1 ? "" : "s", text));
  return point;
}

std::string Values::text(const Key &key) const {
  std::string value = file.text(key);
  if (value.empty())
    throw InputError(key, std::format("this key needs a value. {}", key.description));
  return value;
}

std::filesystem::path Values::path(const Key &key) const {
  text(key);
  return file.path(key);
}

double Values::number(const Key &key) const {
  const double value = to_number(key, text(key));
  if (!std::isfinite(value))
    throw InputError(key, std::format("expected a finite number, found '{}'", text(key)));
  return value;
}

double Values::positive_number(const Key &key) const {
  const double value = number(key);
  if (value <= 0)
    throw InputError(key, std::format("expected a positive number, found '{}'", text(key)));
  return value;
}

std::uint64_t Values::whole_number(const Key &key, std::uint64_t least, std::uint64_t most) const {
  return to_whole(key, text(key), least, most);
}

bool Values::flag(const Key &key) const {
  return choice(key, {"false", "true", "no", "yes"}) % 2 == 1;
}

std::size_t Values::choice(const Key &key, const Names &options) const {
  return to_choice(key, text(key), options);
}

std::vector<double> Values::positive_numbers(const Key &key) const {
  std::vector<double> numbers;
  for (const std::string &item : split_list(file.text(key), ','))
    if (const double value = numbers.emplace_back(to_number(key, item));
        value <= 0 || std::isinf(value))
      throw InputError(key, std::format("expected a positive number, found '{}'", item));
  return numbers;
}

std::vector<std::uint64_t> Values::whole_numbers(const Key &key, std::uint64_t least,
                                                 std::uint64_t most) const {
  std::vector<std::uint64_t> numbers;
  for (const std::string &item : split_list(file.text(key), ','))
    numbers.push_back(to_whole(key, item, least, most));
  return numbers;
}

std::vector<std::size_t> Values::choices(const Key &key, const Names &options) const {
  std::vector<std::size_t> positions;
  for (const std::string &item : split_list(text(key), ','))
    positions.push_back(to_choice(key, item, options));
  return positions;
}

Point Values::point(const Key &key, std::size_t size) const {
  return to_point(key, text(key), size);
}

Names Values::names(const Key &key) const {
  Names names = at_most(max_names, key, split_list(text(key), ','));
  for (const std::string &name : names) {
    require_free_name(key, name, constants);
    if (std::ranges::count(names, name) > 1)
      throw InputError(key, std::format("'{}' is listed twice", name));
  }
  return names;
}

Formula Values::formula(const Key &key, const Names &variables) const {
  Formula formula = parse(key, text(key), variables);
  require_finite(key, formula);
  return formula;
}

std::vector<Formula> Values::formulas(const Key &key, const Names &variables,
                                      char separator) const {
  std::vector<Formula> formulas;
  for (const std::string &item : split_list(file.text(key), separator))
    formulas.push_back(parse(key, item, variables));
  // Lists between commas are corners, which may be infinite.
  for (const Formula &formula : separator == ';' ? formulas : std::vector<Formula>())
    require_finite(key, formula);
  return formulas;
}

Box Values::box(const Key &lower, const Key &upper, const Names &variables) const {
  const std::size_t size = variables.size();
  const Point least = has(lower) ? point(lower, size) : Point(size, -infinity);
  const Point greatest = has(upper) ? point(upper, size) : Point(size, infinity);
  Box box;
  for (std::size_t i = 0; i < size; ++i) {
    if (!(least[i] < greatest[i]))
      throw InputError(upper, std::format("for {}, {:g} is not above the lower corner's {:g}",
                                          variables[i], greatest[i], least[i]));
    box.push_back({least[i], greatest[i]});
  }
  return box;
}

std::vector<bool> Values::subset(const Key &key, const Names &variables) const {
  std::vector<bool> listed(variables.size());
  for (const std::string &name : split_list(file.text(key), ',')) {
    const auto match = std::ranges::find(variables, name);
    if (match == variables.end())
      throw InputError(key,
                       std::format("'{}' is not a variable{}", name, suggestion(name, variables)));
    listed[match - variables.begin()] = true;
  }
  return listed;
}

void Values::forbid(const Key &key, const std::string &reason) const {
  if (has(key))
    throw InputError(key, reason);
}

std::vector<double> Values::output_times() const {
  const Key &key = keys::output_times;
  std::vector<double> times;
  const auto add = [&](double time) {
    if (time < 0 || (!times.empty() && time <= times.back()))
      throw InputError(key, std::format("times increase from 0 or later, but {:g} follows {:g}",
                                        time, times.empty() ? 0 : times.back()));
    if (times.size() == max_output_times)
      throw InputError(key, std::format("more than {} times", max_output_times));
    times.push_back(time);
  };
  for (const std::string &item : split_list(text(key), ',')) {
    Point range;
    for (const std::string &part : split_list(item, ':'))
      range.push_back(to_number(key, part));
    if (range.size() == 1) {
      add(range[0]);
      continue;
    }
    if (range.size() != 3 || !(range[1] > 0 && range[0] <= range[2]) ||
        !std::isfinite(range[1] + range[2]))
      throw InputError(key, std::format("expected a time or a finite, rising range start:step:end, "
                                        "found '{}'",
                                        item));
    // A range may begin where the one before ended.
    for (std::size_t i = !times.empty() && times.back() == range[0] ? 1 : 0;
         i <= (range[2] - range[0]) / range[1] + 1e-9; ++i)
      add(as_typed(range[0] + i * range[1]));
  }
  return times;
}

Tolerance Values::tolerance(double default_value) const {
  const double value = has(keys::tolerance) ? positive_number(keys::tolerance) : default_value;
  if (value >= 1)
    throw InputError(keys::tolerance, std::format("expected a number below 1, found {:g}", value));
  return {value};
}

Observables Values::observables(const Names &variables, std::size_t probe_size,
                                const Names &reserved) const {
  Observables observables;
  for (const std::string &item :
       at_most(max_averages, keys::averages, split_list(file.text(keys::averages), ';'))) {
    const auto named = named_item(keys::averages, item, ':');
    const std::string &name = named.first;
    require_name(keys::averages, name);
    const auto claims_it = [&](const std::string &other) {
      return other.ends_with('_') ? name.starts_with(other) : name == other;
    };
    if (std::ranges::any_of(reserved, claims_it) ||
        std::ranges::count(observables.averages, name, &Average::name) > 0)
      throw InputError(keys::averages,
                       std::format("the name '{}' is taken by another result", name));
    observables.averages.push_back({name, parse(keys::averages, named.second, variables)});
    require_finite(keys::averages, observables.averages.back().formula);
  }
  for (const std::string &item :
       at_most(max_probes, keys::probes, split_list(file.text(keys::probes), ';'))) {
    observables.probes.push_back(to_point(keys::probes, item, probe_size));
    if (std::ranges::any_of(observables.probes.back(), [](double x) { return std::isinf(x); }))
      throw InputError(keys::probes, std::format("the point '{}' is not finite", item));
  }
  const double n_observed = observables.averages.size() + observables.probes.size();
  if (probe_size > 0 && n_observed * output_times().size() > max_results)
    throw InputError(keys::output_times,
                     std::format("the number of times, multiplied by that of the averages and "
                                 "probes, may be at most {:.0f}",
                                 max_results));
  return observables;
}

Discretization Values::discretization(unsigned dimension, unsigned max_degree) const {
  Discretization fixed;
  if (has(keys::degree))
    fixed.degree = whole_number(keys::degree, 1, max_degree);
  if (has(keys::time_step))
    fixed.time_step = positive_number(keys::time_step);
  for (const double time : fixed.time_step ? output_times() : std::vector<double>())
    if (std::isfinite(time) && time > max_time_steps * *fixed.time_step)
      throw InputError(
          keys::time_step,
          std::format("reaching t = {:g} would take more than the limit of {:.0f} steps", time,
                      max_time_steps));
  for (const std::string &item : split_list(file.text(keys::cells), ','))
    fixed.cells.push_back(to_whole(keys::cells, item, 1, 1'000'000));
  if (fixed.cells.size() == 1)
    fixed.cells.resize(dimension, unsigned{fixed.cells.front()});
  if (has(keys::cells) && fixed.cells.size() != dimension)
    throw InputError(keys::cells, std::format("expected one number, or {}", dimension));
  return fixed;
}

ParticleSettings Values::particles() const {
  ParticleSettings settings;
  if (has(keys::particle_count))
    settings.count = whole_number(keys::particle_count, 0, 1'000'000'000);
  settings.seed = whole_number(keys::seed, 0, std::numeric_limits<std::uint64_t>::max());
  return settings;
}

} // namespace rhoflow
