#include "solvers/studies/run_folder.h"

#include "solvers/io/checkpoints.h"
#include "solvers/numerics/archive.h"

#include <unistd.h>

#include <format>

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

/// The runs that a folder holds: a finished one, a stopped one that was to replace it, or either.
class EarlierRuns {
public:
  explicit EarlierRuns(fs::path any_folder)
      : folder(std::move(any_folder)), finished(RunRecord::read(folder / RunRecord::file_name)) {
    if (fs::exists(Checkpoints::parameters_in(folder))) {
      parameters = Checkpoints::parameters_in(folder);
      stopped = RunRecord::read(Checkpoints::record_in(folder));
    } else if (fs::exists(folder / "parameters.prm"))
      parameters = folder / "parameters.prm";
    // Release 0.1.0 has only this record until its first checkpoint.
    else if (fs::exists(OutputFolder::draft_file(folder, "parameters.prm")))
      parameters = OutputFolder::draft_file(folder, "parameters.prm");
  }

  bool is_stopped() const { return parameters && *parameters != folder / "parameters.prm"; }
  bool is_unused() const {
    return !parameters && OutputFolder::is_unused(folder, Checkpoints::folder_name);
  }
  fs::file_time_type last_start() const { return fs::last_write_time(*parameters); }

  bool has_outcome_of(const RunRecord &wanted) const {
    // A sweep that overwrites may have replaced some of the finished one's runs.
    const bool is_undisturbed = !is_stopped() || (stopped && !stopped->may_overwrite &&
                                                  stopped->identity == wanted.identity);
    return finished && !finished->outcome.empty() && finished->command == wanted.command &&
           finished->identity == wanted.identity && is_undisturbed &&
           OutputFolder::is_complete(folder);
  }

  bool is_of(const std::string &command) const {
    const auto &record = is_stopped() ? stopped : finished;
    if (record)
      return record->command == command;
    // Release 0.1.0 kept no record, but its files tell most.
    if (is_stopped())
      return !fs::exists(folder / "run-1") || command.starts_with("sweep");
    return command == (fs::exists(folder / "results.csv") ? "run" : "converge") &&
           !fs::exists(folder / "sweep.csv");
  }

  /// Why the last run is not one of this command. Only later output times may be added.
  std::optional<InputError> difference(const ParameterFile &file,
                                       const std::string &command) const {
    if (!parameters)
      return InputError(std::format("{} holds no run to resume", folder.string()));
    if (const auto &record = is_stopped() ? stopped : finished; !is_of(command))
      return InputError(
          std::format("cannot resume {}: it holds {}, and this is '{}'", folder.string(),
                      record ? "'" + record->command + "'" : "another command's results", command));
    try {
      const ParameterFile earlier(*parameters);
      for (const Key &key : keys::all()) {
        const std::string now = file.recorded_text(key);
        const std::string before = earlier.recorded_text(key);
        if (now != before && !(&key == &keys::output_times && now.starts_with(before + ",")))
          return InputError(key, std::format("cannot resume {}: this key was '{}' and is now '{}'",
                                             folder.string(), before, now));
      }
    } catch (const InputError &error) {
      return InputError(std::format("cannot resume {}: {}", folder.string(), error.what()));
    }
    return std::nullopt;
  }

  Resumption resumption(const ParameterFile &file, const RunRecord &wanted,
                        const RunOptions &options) const {
    if (has_outcome_of(wanted))
      return {.known_outcome = finished->outcome};
    if (const auto error = is_unused() ? std::nullopt : difference(file, wanted.command)) {
      if (options.overwrite && (options.is_inner || !is_stopped()))
        return {.may_overwrite = true};
      throw InputError(*error);
    }
    const bool may_overwrite = options.overwrite || (stopped && stopped->may_overwrite);
    const bool was_cut_short =
        finished && finished->outcome.empty() && finished->identity == wanted.identity;
    return {true, may_overwrite, !may_overwrite && !was_cut_short};
  }

  fs::path folder;

private:
  std::optional<RunRecord> finished;
  std::optional<RunRecord> stopped;
  std::optional<fs::path> parameters; ///< Of the last run to begin.
};

/// What `usual`, `usual`-2, `usual`-3, ... hold.
std::vector<EarlierRuns> runs_named_after(const fs::path &usual) {
  const std::string stem = usual.filename().string();
  std::vector<EarlierRuns> found;
  std::error_code is_missing;
  for (const fs::path &entry : fs::directory_iterator(usual.parent_path(), is_missing))
    if (const std::string name = entry.filename().string();
        fs::is_directory(entry) && access(entry.c_str(), R_OK | X_OK) == 0 &&
        (name == stem || (name.starts_with(stem + '-') &&
                          name.find_first_not_of("0123456789", stem.size() + 1) == name.npos)))
      found.emplace_back(entry);
  std::ranges::sort(found, {}, &EarlierRuns::folder);
  return found;
}

std::optional<fs::path> folder_to_resume(const fs::path &usual, const ParameterFile &file,
                                         const RunRecord &wanted, bool may_overwrite) {
  // From the worst to the best. The first two are refused when they are claimed, with the reason.
  enum Fit { none, other_problem, under_way, unused, finished, stopped };
  std::pair<Fit, fs::file_time_type> best{none, {}};
  std::optional<fs::path> chosen;
  for (const EarlierRuns &runs : runs_named_after(usual)) {
    const bool is_locked = FolderLock::is_held(runs.folder);
    Fit fit = none;
    if (runs.is_stopped() && !runs.difference(file, wanted.command))
      fit = is_locked ? under_way : stopped;
    else if (is_locked || may_overwrite)
      continue;
    else if (runs.has_outcome_of(wanted))
      fit = finished;
    else if (runs.is_unused())
      fit = unused;
    else if (runs.is_stopped() && runs.is_of(wanted.command))
      fit = other_problem;
    if (const std::pair rating(fit, runs.is_stopped() ? runs.last_start() : fs::file_time_type());
        fit != none && rating > best)
      std::tie(best, chosen) = std::pair(rating, runs.folder);
  }
  return chosen;
}

} // namespace

std::string data_stamp(const ParameterFile &file) {
  std::string stamp;
  std::error_code unread;
  for (const Key *key :
       {&keys::data_file, &keys::mesh_file, &keys::training_file, &keys::test_file})
    if (file.has(*key))
      stamp += std::format("{} {}\n", fs::file_size(file.path(*key), unread),
                           fs::last_write_time(file.path(*key), unread).time_since_epoch().count());
  return stamp;
}

std::optional<RunRecord> RunRecord::read(const fs::path &path) {
  const auto checkpoint = fs::exists(path) ? read_checkpoint(path) : std::nullopt;
  if (!checkpoint || !checkpoint->entries.contains("command"))
    return std::nullopt;
  RunRecord record{"", checkpoint->problem};
  unpack(checkpoint->entries.at("command")->bytes, record.command, record.may_overwrite,
         record.outcome);
  return record;
}

Checkpoint RunRecord::stored() const {
  return {identity,
          {{"command", std::make_shared<const Journal::Entry>(
                           HUGE_VAL, packed(command, may_overwrite, outcome))}}};
}

OutputFolder::Claim choose_folder(const ParameterFile &file, const RunRecord &record,
                                  const RunOptions &options, Resumption &resumption) {
  const fs::path usual = fs::path("output") / file.source().stem();
  std::optional<fs::path> named = options.folder;
  if (!named && options.resume && Team::current().is_leader())
    named = folder_to_resume(usual, file, record, options.overwrite);
  return {named.value_or(usual), !named && !options.overwrite, [&](const fs::path &folder) {
            if (options.resume)
              resumption = EarlierRuns(folder).resumption(file, record, options);
            else if (options.overwrite)
              resumption.may_overwrite = true;
            else
              OutputFolder::require_unused(folder);
          }};
}

} // namespace rhoflow
