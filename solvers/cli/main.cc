#include "solvers/cli/command_line.h"
#include "solvers/cli/console.h"
#include "solvers/cli/process.h"
#include "solvers/cli/signals.h"
#include "solvers/numerics/open_blas.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/studies/converge.h"
#include "solvers/studies/run.h"
#include "solvers/studies/version.h"

#include <format>
#include <iostream>
#include <thread>

namespace rhoflow {
namespace {

enum ExitStatus { done = 0, failure = 1, bad_input = 2, not_trusted = 3 };

Outcome carry_out(const ParameterFile &file, const CommandLine &line, Observer &screen) {
  if (line.command == Command::converge)
    return converge(file, line.run, screen);
  if (line.command == Command::sweep)
    return sweep(file, line.sweep, line.run, screen);
  return run(file, line.run, screen);
}

ExitStatus run_and_report(const ParameterFile &file, const CommandLine &line) {
  const Team &team = Team::current();
  const Outcome outcome = [&] {
    Console console(line.quiet || !team.is_leader());
    return carry_out(file, line, console);
  }();
  if (!line.quiet)
    std::cout << '\n' << outcome.tables << "\n\nWritten to " << outcome.folder.string() << '\n';
  if (!line.quiet || !outcome.verdict.trusted)
    std::cout << outcome.verdict.line << '\n';
  return team.any(team.is_leader() && !outcome.verdict.trusted) ? not_trusted : done;
}

ExitStatus work_on_file(const CommandLine &line) {
  const TimeLimit time_limit(line.time_limit);
  start_threads(line.n_threads);
  ParameterFile file(line.file);
  for (const std::string &assignment : line.assignments)
    file.override_with(assignment);
  try {
    if (line.command != Command::check)
      return run_and_report(file, line);
    std::cout << description_text(read_study(file)->describe()) << '\n';
    return done;
  } catch (const InputError &error) {
    throw InputError(file.located(error));
  }
}

ExitStatus execute(const CommandLine &line) {
  if (line.command == Command::help)
    std::cout << help_text();
  else if (line.command == Command::version)
    std::cout << version() << '\n';
  else if (line.command == Command::parameters)
    std::cout << parameter_reference();
  else
    return work_on_file(line);
  return done;
}

/// Only the first rank to fail speaks, and it ends the others.
ExitStatus fail(const Team &team, std::string_view message, ExitStatus status) {
  while (!team.is_first_to_fail())
    std::this_thread::sleep_for(std::chrono::hours(1));
  std::cerr << std::format("rhoflow: {}\n", message);
  team.abort(status);
  return status;
}

ExitStatus run_program(int argc, char **argv) {
  correct_blas_kernels();
  auto team = std::make_unique<Team>();
  std::optional<GracefulStop> on_signals;
  try {
    team = join_launched_ranks();
    const Team::Scope scope(*team);
    if (!team->is_leader())
      std::cout.setstate(std::ios::failbit);
    const CommandLine line = parse_command_line(argc, argv);
    if (!line.file.empty())
      on_signals.emplace(*team, failure, line.time_limit);
    return execute(line);
  } catch (const InputError &error) {
    return fail(*team, error.what(), bad_input);
  } catch (const std::bad_alloc &) {
    return fail(*team, "out of memory", failure);
  } catch (const std::exception &error) {
    return fail(*team, error.what(), failure);
  }
}

} // namespace
} // namespace rhoflow

int main(int argc, char **argv) {
  return rhoflow::run_program(argc, argv);
}
