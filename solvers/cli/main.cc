#include "solvers/cli/command_line.h"
#include "solvers/cli/console.h"
#include "solvers/numerics/parallel.h"
#include "solvers/studies/converge.h"
#include "solvers/studies/run.h"
#include "solvers/studies/version.h"

#include <iostream>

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
  Console console(line.quiet);
  const Outcome outcome = carry_out(file, line, console);
  console.note('\n' + outcome.tables);
  console.note("\nWritten to " + outcome.folder.string());
  if (!line.quiet || !outcome.verdict.trusted)
    std::cout << outcome.verdict.line << '\n';
  return outcome.verdict.trusted ? done : not_trusted;
}

ExitStatus work_on_file(const CommandLine &line) {
  set_n_threads(line.n_threads);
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

} // namespace
} // namespace rhoflow

int main(int argc, char **argv) {
  try {
    return rhoflow::execute(rhoflow::parse_command_line(argc, argv));
  } catch (const rhoflow::InputError &error) {
    std::cerr << "rhoflow: " << error.what() << '\n';
    return rhoflow::bad_input;
  } catch (const std::bad_alloc &) {
    std::cerr << "rhoflow: out of memory\n";
  } catch (const std::exception &error) {
    std::cerr << "rhoflow: " << error.what() << '\n';
  }
  return rhoflow::failure;
}
