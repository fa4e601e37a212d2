#include "solvers/cli/command_line.h"

#include "solvers/formula/nearest_name.h"

#include <boost/program_options.hpp>

#include <format>
#include <sstream>

namespace rhoflow {
namespace {

namespace po = boost::program_options;
using Words = std::vector<std::string>;

po::options_description visible_options() {
  po::options_description options("Options", 100);
  auto add = options.add_options();
  add("output", po::value<std::string>()->value_name("DIR"),
      "the output folder; by default output/CASE, or the next free name");
  add("set", po::value<Words>()->value_name("\"Section/Key=value\""),
      "change one key; may be repeated");
  add("refine", po::value<std::string>()->value_name("WHAT"),
      "for converge: mesh, degree, 'time step', 'control penalty', tolerance, particles or steps");
  add("vary", po::value<Words>()->value_name("\"Section/Key=a|b|c\""),
      "for sweep: the values of a key or a constant; repeat it for all combinations");
  add("together", "for sweep: take the lists of --vary entry by entry");
  add("threads", po::value<int>()->value_name("N"), "by default, one for each core");
  add("overwrite", "replace the files that rhoflow wrote in the output folder");
  add("resume", "finish the stopped run of this very command");
  add("time-limit", po::value<double>()->value_name("SECONDS"),
      "end then with the best results so far; --resume goes on from there");
  add("checkpoint-every", po::value<double>()->value_name("SECONDS"),
      "how often to write a checkpoint; by default 10");
  add("quiet", "print only errors, and the verdict if it is bad");
  add("help,h", "print this text");
  add("version", "print the version");
  return options;
}

po::variables_map parse_options(int argc, const char *const *argv) {
  po::options_description options = visible_options();
  Words known;
  for (const auto &option : options.options())
    known.push_back("--" + option->long_name());
  options.add_options()("words", po::value<Words>()->default_value({}, ""));
  po::variables_map given;
  try {
    po::store(
        po::command_line_parser(argc, argv)
            .options(options)
            .positional(po::positional_options_description().add("words", -1))
            .style(po::command_line_style::default_style & ~po::command_line_style::allow_guessing)
            .run(),
        given);
  } catch (const po::unknown_option &error) {
    throw InputError(error.what() + suggestion(error.get_option_name(), known));
  } catch (const po::error &error) {
    throw InputError(error.what());
  }
  return given;
}

void read_command(Words words, CommandLine &line) {
  const Words names{"run", "check", "converge", "sweep", "parameters"};
  if (words.empty())
    throw InputError("name a parameter file; 'rhoflow --help' says more");
  const auto name = std::ranges::find(names, words.front());
  const bool is_named = name != names.end();
  if (!is_named && words.size() > 1)
    throw InputError(
        std::format("unknown command '{}'{}", words.front(), suggestion(words.front(), names)));
  line.command = is_named ? static_cast<Command>(name - names.begin()) : Command::run;
  const bool takes_file = line.command != Command::parameters;
  if (is_named && words.size() != (takes_file ? 2 : 1))
    throw InputError(
        std::format("'rhoflow {}' takes {} parameter file", *name, takes_file ? "one" : "no"));
  if (takes_file)
    line.file = words.back();
}

void read_study_options(const po::variables_map &given, CommandLine &line) {
  if (given.contains("refine") && line.command != Command::converge)
    throw InputError("--refine belongs to 'rhoflow converge'");
  if ((given.contains("vary") || given.contains("together")) && line.command != Command::sweep)
    throw InputError("--vary and --together belong to 'rhoflow sweep'");
  if (given.contains("refine"))
    line.assignments.push_back("Convergence/Refine=" + given["refine"].as<std::string>());
  if (given.contains("vary"))
    line.sweep.variations = given["vary"].as<Words>();
  line.sweep.are_paired = given.contains("together");
}

} // namespace

CommandLine parse_command_line(int argc, const char *const *argv) {
  const po::variables_map given = parse_options(argc, argv);
  CommandLine line;
  if (given.contains("help") || given.contains("version")) {
    line.command = given.contains("help") ? Command::help : Command::version;
    return line;
  }
  read_command(given["words"].as<Words>(), line);
  if (given.contains("set"))
    line.assignments = given["set"].as<Words>();
  read_study_options(given, line);
  if (given.contains("output"))
    line.run.folder = given["output"].as<std::string>();
  if (given.contains("threads")) {
    const int n = given["threads"].as<int>();
    if (n < 1)
      throw InputError(std::format("--threads takes a number from 1 up, found {}", n));
    line.n_threads = n;
  }
  if (given.contains("checkpoint-every")) {
    const double seconds = line.run.checkpoint_interval = given["checkpoint-every"].as<double>();
    if (!(seconds >= 1e-3 && seconds <= 1e7))
      throw InputError(
          std::format("--checkpoint-every takes from 0.001 to 1e7 seconds, found {}", seconds));
  }
  if (given.contains("time-limit") && !((line.time_limit = given["time-limit"].as<double>()) > 0))
    throw InputError(
        std::format("--time-limit takes a positive number of seconds, found {}", line.time_limit));
  line.run.overwrite = given.contains("overwrite");
  line.run.resume = given.contains("resume");
  line.quiet = given.contains("quiet");
  return line;
}

std::string help_text() {
  std::ostringstream text;
  text << "rhoflow solves for how a probability density moves.\n\n"
          "  rhoflow [run] CASE.prm      solve, cross-check with particles, write the output "
          "folder\n"
          "  rhoflow check CASE.prm      print the problem as understood; write nothing\n"
          "  rhoflow converge CASE.prm   refine, and print errors and observed orders\n"
          "  rhoflow sweep CASE.prm      one run for each value of --vary, gathered in one table\n"
          "  rhoflow parameters          print every key with its default and description\n\n"
       << visible_options()
       << "\nExit status: 0 done; 2 bad input, nothing written; 3 results written, but the "
          "tolerance was\nmissed or the particles disagree; 1 anything else.\n";
  return text.str();
}

} // namespace rhoflow
