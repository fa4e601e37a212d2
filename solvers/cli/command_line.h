#pragma once

#include "solvers/studies/sweep.h"

namespace rhoflow {

enum class Command { run, check, converge, sweep, parameters, help, version };

struct CommandLine {
  Command command = Command::help;
  std::filesystem::path file;
  std::vector<std::string> assignments;
  RunOptions run;
  SweepOptions sweep;
  unsigned n_threads = 0;
  double time_limit = infinity; ///< In seconds.
  bool quiet = false;
};

/// Throws an `InputError` for anything it does not understand.
CommandLine parse_command_line(int argc, const char *const *argv);
std::string help_text();

} // namespace rhoflow
