#include "solvers/io/read_mean_field.h"

#include "solvers/formula/phrases.h"
#include "solvers/io/csv_reader.h"
#include "solvers/io/input_columns.h"
#include "solvers/io/name_lookup.h"
#include "solvers/io/text.h"
#include "solvers/io/values.h"

#include <format>
#include <numeric>

namespace rhoflow {
namespace {

/// By all networks of the cross-check together.
constexpr double max_recorded_numbers = 1e8;

Box read_domain(const Values &values, const Names &variables) {
  Box domain = values.box(keys::lower_corner, keys::upper_corner, variables);
  const auto periodic = values.subset(keys::periodic, variables);
  if (periodic.back())
    throw InputError(keys::periodic,
                     std::format("the output weight {} cannot be periodic", variables.back()));
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (periodic[i] && !domain[i].is_bounded())
      throw InputError(keys::periodic,
                       std::format("{} needs a finite lower and upper corner", variables[i]));
    if (!periodic[i] && (std::isfinite(domain[i].lower) || std::isfinite(domain[i].upper)))
      throw InputError(std::isfinite(domain[i].lower) ? keys::lower_corner : keys::upper_corner,
                       std::format("training has no walls: make {} periodic, or give it the "
                                   "corners -inf and inf",
                                   variables[i]));
  }
  return domain;
}

TargetFunction read_target_function(const Values &values, const Names &inputs) {
  for (const Key *key : {&keys::target_column, &keys::input_columns, &keys::standardize})
    values.forbid(*key, "this key needs a Data file");
  TargetFunction task{values.formula(keys::target, inputs), 1,
                      values.box(keys::input_lower_corner, keys::input_upper_corner, inputs)};
  if (values.has(keys::input_density))
    task.density = values.formula(keys::input_density, inputs);
  else
    for (const Interval &side : task.box)
      if (!side.is_bounded())
        throw InputError(std::isfinite(side.lower) ? keys::input_upper_corner
                                                   : keys::input_lower_corner,
                         "uniform inputs need finite corners; give them, or an Input density");
  return task;
}

void standardize(std::vector<double> &column, const std::string &name) {
  if (std::ranges::min(column) == std::ranges::max(column))
    throw InputError(keys::standardize, std::format("the column '{}' is constant", name));
  const double mean = std::reduce(column.begin(), column.end()) / column.size();
  for (double &value : column)
    value -= mean;
  const double deviation = std::sqrt(
      std::transform_reduce(column.begin(), column.end(), column.begin(), 0.0) / column.size());
  for (double &value : column)
    value /= deviation;
}

/// The input columns, then the target column.
Names column_names(const Values &values, const CsvFile &table, const Names &inputs, Notes *notes) {
  const std::string target = table.name_of(values.text(keys::target_column));
  Names names = values.has(keys::input_columns)
                    ? listed_names(values.text(keys::input_columns), table.names())
                    : columns_for_inputs(table, target, inputs, notes);
  if (names.size() != inputs.size())
    throw InputError(keys::input_columns,
                     std::format("name one column for each input ({}); found {}",
                                 joined(inputs, ", "), quoted_names(names)));
  names.push_back(target);
  return names;
}

DataSet read_data_set(const Values &values, const Names &inputs, Notes *notes) {
  for (const Key *key :
       {&keys::target, &keys::input_density, &keys::input_lower_corner, &keys::input_upper_corner})
    values.forbid(*key, "the Data file already gives the target and the inputs; keep only one");
  Names names;
  Columns columns;
  try {
    const CsvFile table(values.path(keys::data_file), values.text(keys::target_column));
    names = column_names(values, table, inputs, notes);
    columns = table.read(names, notes);
  } catch (const InputError &error) {
    throw InputError(error.key ? *error.key : keys::data_file, error.what());
  } catch (const std::bad_alloc &) {
    throw InputError(keys::data_file, "the file does not fit in memory");
  }
  if (values.flag(keys::standardize))
    for (std::size_t i = 0; i < columns.size(); ++i)
      standardize(columns[i], names[i]);
  DataSet data{{}, std::move(columns.back())};
  columns.pop_back();
  data.inputs = std::move(columns);
  return data;
}

Formula read_unit(const Values &values, const Names &variables, const Names &inputs) {
  for (const std::string &input : inputs)
    if (std::ranges::count(variables, input) > 0)
      throw InputError(keys::inputs, std::format("'{}' is also one of the variables", input));
  Names names(variables.begin(), variables.end() - 1);
  names.append_range(inputs);
  names.push_back(variables.back());
  Formula unit = values.formula(keys::unit, names);
  if (unit.depends_on(names.size() - 1))
    throw InputError(keys::unit, std::format("leave out {}: the last variable is the output "
                                             "weight, and multiplies the unit anyway",
                                             names.back()));
  return unit;
}

double non_negative(const Values &values, const Key &key) {
  const double value = values.number(key);
  if (value < 0)
    throw InputError(key, std::format("expected a number from 0 up, found {:g}", value));
  return value;
}

void read_times(const Values &values, MeanFieldProblem &problem) {
  problem.output_times = values.output_times();
  problem.wants_stationary_state = std::isinf(problem.output_times.back());
  if (!problem.wants_stationary_state)
    return;
  problem.output_times.pop_back();
  if (problem.noise.temperature == 0 || problem.noise.weight_decay == 0)
    throw InputError(keys::output_times,
                     "training has a stationary density only with both a "
                     "Temperature and a Weight decay; give a late, finite time in place of inf");
}

Fluctuations read_fluctuations(const Values &values, const MeanFieldProblem &problem) {
  Fluctuations wanted;
  const std::string sources = values.has(keys::sources) ? folded(values.text(keys::sources)) : "";
  for (const std::string &source : split_list(sources == "none" ? "" : sources, ',')) {
    if (source != "initialization" && source != "sgd" && source != "both")
      throw InputError(keys::sources,
                       std::format("expected initialization, sgd, or both; found '{}'", source));
    wanted.from_start |= source != "sgd";
    wanted.from_sgd |= source != "initialization";
  }
  wanted.has_poisson_width = values.choice(keys::width_law, {"fixed", "poisson"}) == 1;
  wanted.is_direct = values.choice(keys::variance_method, {"adjoint", "direct"}) == 1;
  wanted.tolerance = values.positive_number(keys::variance_tolerance);
  wanted.pictured_width = values.whole_number(keys::pictured_width, 1, 1'000'000'000);
  const double n_observed = problem.observables.averages.size() + problem.observables.probes.size();
  if (wanted.are_wanted() && n_observed == 0)
    throw InputError(keys::sources,
                     "variances are those of the Probes and the Averages; give at least one");
  if (wanted.are_wanted() && n_observed * n_observed * problem.output_times.size() > 1e7)
    throw InputError(keys::probes,
                     "with fluctuations, the number of probes squared times the number of "
                     "output times may be at most 1e7");
  if (wanted.is_direct && problem.noise.is_present())
    throw InputError(keys::variance_method,
                     "the direct method is for training without noise or weight decay");
  return wanted;
}

void read_batches(const Values &values, MeanFieldProblem &problem) {
  if (!values.has(keys::learning_rate) && !values.has(keys::batch_size)) {
    if (values.whole_number(keys::replicas, 1, 1'000'000) > 1)
      throw InputError(keys::replicas, "replicas need a Learning rate and a Batch size");
    if (values.choice(keys::training, {"sde", "sgd"}) == 1)
      throw InputError(keys::training, "sgd needs a Learning rate and a Batch size");
    return;
  }
  if (!values.has(keys::learning_rate) || !values.has(keys::batch_size))
    throw InputError(values.has(keys::batch_size) ? keys::batch_size : keys::learning_rate,
                     "Dean's equation needs both a Learning rate and a Batch size");
  problem.batches = MiniBatches{values.positive_number(keys::learning_rate),
                                values.whole_number(keys::batch_size, 1, 1'000'000'000'000'000),
                                values.whole_number(keys::replicas, 1, 1'000'000),
                                values.choice(keys::training, {"sde", "sgd"}) == 1};
  if (problem.batches->has_discrete_particles && problem.batches->size > 10'000)
    throw InputError(keys::batch_size, "true steps take batches of up to 10000");
  if (problem.noise.temperature > 0)
    throw InputError(keys::training_temperature,
                     "Dean's equation has the noise of the batches only; for its size beside a "
                     "temperature, drop the Learning rate and set Fluctuations/Sources = sgd");
  if (problem.scheme == MeanFieldScheme::dg)
    throw InputError(keys::scheme, "Dean's equation is solved along characteristics; use auto");
  problem.scheme = MeanFieldScheme::characteristics;
}

} // namespace

MeanFieldProblem read_mean_field(const ParameterFile &file, Notes *notes) {
  file.require_kind(mean_field);
  const Values values(file);
  MeanFieldProblem problem;

  problem.variables = values.names(keys::variables);
  if (problem.dimension() < 2 || problem.dimension() > 3)
    throw InputError(keys::variables,
                     std::format("mean-field takes two or three variables, the last being the "
                                 "output weight; found {}",
                                 problem.dimension()));
  problem.domain = read_domain(values, problem.variables);
  problem.initial_density = values.formula(keys::initial_formula, problem.variables);

  problem.inputs = values.names(keys::inputs);
  problem.unit = read_unit(values, problem.variables, problem.inputs);
  if (values.has(keys::data_file))
    problem.task = read_data_set(values, problem.inputs, notes);
  else
    problem.task = read_target_function(values, problem.inputs);

  problem.noise = {non_negative(values, keys::weight_decay),
                   non_negative(values, keys::training_temperature)};
  read_times(values, problem);
  problem.observables = values.observables(problem.variables, problem.inputs.size(),
                                           {"mass", "loss", "free_energy", "output_", "variance_",
                                            "covariance_", "sgd_variance_", "replica_"});
  problem.fluctuations = read_fluctuations(values, problem);
  problem.tolerance = values.tolerance(problem.tolerance.value);
  // The solver would refine for minutes against its own round-off.
  if (problem.tolerance.value < 1e-12)
    throw InputError(keys::tolerance, "in double precision, mean-field can reach 1e-12 at best");

  problem.scheme =
      static_cast<MeanFieldScheme>(values.choice(keys::scheme, {"auto", "dg", "characteristics"}));
  read_batches(values, problem);
  if (problem.scheme == MeanFieldScheme::characteristics && problem.noise.temperature > 0)
    throw InputError(keys::scheme,
                     "with a Temperature there are no characteristics; use dg or auto");
  if (problem.scheme == MeanFieldScheme::characteristics)
    for (const Key *key : {&keys::degree, &keys::cells})
      values.forbid(*key, "this key sets the mesh of the dg scheme; characteristics have none");
  problem.discretization = values.discretization(problem.dimension(), 7);
  problem.particles = values.particles();
  if (const double per_network =
          (problem.quantities().size() + 8.0) * (problem.output_times.size() + 1);
      problem.particles.count.value_or(0) * per_network > max_recorded_numbers)
    throw InputError(keys::particle_count,
                     std::format("the limit for this problem is {:.0f} networks",
                                 std::floor(max_recorded_numbers / per_network)));
  if (values.has(keys::width))
    problem.width = values.whole_number(keys::width, 1, 10'000'000);
  return problem;
}

} // namespace rhoflow
