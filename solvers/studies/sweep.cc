#include "solvers/studies/sweep.h"

#include "solvers/formula/nearest_name.h"
#include "solvers/formula/phrases.h"
#include "solvers/io/sweep_tables.h"
#include "solvers/io/text.h"
#include "solvers/studies/archived_results.h"
#include "solvers/studies/inner_run.h"
#include "solvers/studies/run.h"

#include <format>

namespace rhoflow {
namespace {

constexpr std::size_t max_swept_runs = 10'000;

struct Variation {
  std::string name;
  std::vector<std::string> values;
  bool is_constant;
};

std::string name_before_equals(std::string_view item) {
  return std::string(trimmed(item.substr(0, item.find('='))));
}

Variation read_variation(const ParameterFile &file, const std::string &typed) {
  const std::size_t equals = typed.find('=');
  Variation variation{name_before_equals(typed), {}, false};
  if (equals != std::string::npos)
    variation.values = split_list(std::string_view(typed).substr(equals + 1), '|');
  if (variation.values.empty())
    throw InputError(std::format("--vary takes \"Section/Key=a|b|c\", found '{}'", typed));

  std::vector<std::string> known = split_list(file.text(keys::constants), ',');
  std::ranges::transform(known, known.begin(), name_before_equals);
  if (folded(variation.name).starts_with("constants/"))
    variation.name = trimmed(variation.name.substr(variation.name.find('/') + 1));
  variation.is_constant = std::ranges::count(known, variation.name) > 0;
  if (variation.is_constant)
    return variation;
  const auto key = std::ranges::find(keys::all(), folded(variation.name),
                                     [](const Key &one) { return folded(one.path); });
  for (const Key &other : keys::all())
    known.emplace_back(other.path);
  if (key == keys::all().end())
    throw InputError(std::format("{} with --vary: '{}' is neither a key nor one of its Constants{}",
                                 file.source().string(), variation.name,
                                 suggestion(variation.name, known)));
  variation.name = key->path;
  return variation;
}

/// The values of each run. The last list runs fastest.
std::vector<std::vector<std::string>> combinations(const std::vector<Variation> &variations,
                                                   bool are_paired) {
  std::vector<std::vector<std::string>> runs(are_paired ? variations[0].values.size() : 1);
  for (const Variation &variation : variations) {
    if (std::ranges::count(variations, variation.name, &Variation::name) > 1)
      throw InputError(std::format("--vary names {} twice", variation.name));
    if (are_paired && variation.values.size() != runs.size())
      throw InputError(
          std::format("--together needs lists of one length, but {} has {} values and {} has {}",
                      variations[0].name, runs.size(), variation.name, variation.values.size()));
    std::vector<std::vector<std::string>> longer;
    for (std::size_t i = 0; i < runs.size(); ++i)
      for (std::size_t k = 0; k < variation.values.size() && longer.size() <= max_swept_runs; ++k)
        if (!are_paired || i == k)
          longer.emplace_back(runs[i]).push_back(variation.values[k]);
    if (longer.size() > max_swept_runs)
      throw InputError(std::format("--vary asks for more than {} runs", max_swept_runs));
    runs = std::move(longer);
  }
  return runs;
}

ParameterFile varied_file(ParameterFile file, const std::vector<Variation> &variations,
                          const std::vector<std::string> &values) {
  for (std::size_t k = 0; k < variations.size(); ++k) {
    const std::string change = std::format("{}={}", variations[k].name, values[k]);
    std::vector<std::string> constants = split_list(file.text(keys::constants), ',');
    std::ranges::replace_if(
        constants,
        [&](const std::string &item) { return name_before_equals(item) == variations[k].name; },
        change);
    file.override_with(
        variations[k].is_constant ? assignment(keys::constants, joined(constants, ", ")) : change,
        "--vary");
  }
  return file;
}

/// The first run that can be read stands for all. The file alone may lack a key that is varied.
std::unique_ptr<Study> first_readable(const std::vector<ParameterFile> &files) {
  std::unique_ptr<Study> study;
  std::optional<std::string> first_failure;
  for (const ParameterFile &file : files) {
    const auto failure = failure_of(file, [&] { study = read_study(file); });
    if (!failure)
      return study;
    first_failure = first_failure ? first_failure : failure;
  }
  throw InputError(*first_failure);
}

/// One rank does the whole run, in a subfolder with checkpoints of its own.
void do_run(const ParameterFile &file, RunOptions options, Recorder &recorder, SweptRun &swept) {
  const Team::Scope by_itself(Team::alone());
  options.folder = recorder.folder.path() / swept.folder;
  options.overwrite = recorder.resumption.may_overwrite;
  options.resume = recorder.resumption.resumes;
  options.is_inner = true;
  // A bookmark that stayed open would be waited for at each checkpoint.
  const auto bookmark = [&] {
    return Bookmark(recorder.journal(), run_name(file) + " in " + swept.folder + data_stamp(file));
  };
  InnerRunObserver observer(recorder);
  const auto failure = failure_of(file, [&] {
    if (OutputFolder::is_complete(*options.folder) && bookmark().recall(swept))
      return;
    check_limits();
    Outcome outcome = run(file, options, observer);
    swept.verdict = outcome.verdict;
    swept.rows = std::move(outcome.rows);
    bookmark().finish(swept);
  });
  swept.has_failed = failure.has_value();
  if (failure)
    swept.verdict = {false, "Failed: " + *failure};
}

Verdict judge_sweep(const std::vector<SweptRun> &runs) {
  const auto is_trusted = [](const SweptRun &run) { return run.verdict.trusted; };
  const auto first = std::ranges::find_if_not(runs, is_trusted);
  if (first == runs.end())
    return {true, std::format("{} of {} runs done.", runs.size(), runs.size())};
  const std::size_t n_failed = std::ranges::count(runs, true, &SweptRun::has_failed);
  const std::size_t n_trusted = std::ranges::count_if(runs, is_trusted);
  return {false, std::format("{} of {} runs done, {} failed and {} doubtful. Run {}: {}", n_trusted,
                             runs.size(), n_failed, runs.size() - n_trusted - n_failed,
                             first - runs.begin() + 1, first_line(first->verdict.line))};
}

Outcome do_runs(const std::vector<ParameterFile> &files, const RunOptions &options,
                SweepRecord record, Recorder &recorder) {
  const Team &team = Team::current();
  for (std::size_t i = team.rank; i < files.size(); i += team.size) {
    SweptRun &swept = record.runs[i];
    do_run(files[i], options, recorder, swept);
    recorder.announce(std::format("Run {} of {} ({}): {}", i + 1, files.size(),
                                  joined(swept.values, "; "), swept.verdict.line));
  }
  exchange_turns(std::span(record.runs));
  const bool was_cut_short = recorder.was_cut_short();
  // What lies in the folder of a run that was not reached stays until it is.
  for (const SweptRun &swept : record.runs)
    if ((!swept.has_failed || was_cut_short || !recorder.resumption.may_overwrite) &&
        std::filesystem::exists(recorder.folder.path() / swept.folder))
      recorder.folder.claim_run(swept.folder);
  if (std::ranges::all_of(record.runs, &SweptRun::has_failed) && !was_cut_short)
    throw InputError("no run succeeded. Run 1: " + record.runs[0].verdict.line);

  recorder.write("sweep.csv", sweep_csv(record));
  recorder.note(
      "Each value had a whole run of its own. The subfolders hold their reports and fields.");
  const auto tables = sweep_tables(record);
  return recorder.finish({{}, tables_text(std::span(tables).subspan(1)), judge_sweep(record.runs)},
                         tables, sweep_plots(record));
}

} // namespace

Outcome sweep(const ParameterFile &file, const SweepOptions &varied, const RunOptions &options,
              Observer &screen) {
  if (varied.variations.empty())
    throw InputError("'rhoflow sweep' needs --vary \"Section/Key=a|b|c\"");
  std::vector<Variation> variations;
  SweepRecord record;
  for (const std::string &typed : varied.variations)
    record.names.push_back(variations.emplace_back(read_variation(file, typed)).name);
  const auto all_values = combinations(variations, varied.are_paired);
  std::vector<ParameterFile> files;
  files.reserve(all_values.size());
  for (const auto &values : all_values)
    files.push_back(varied_file(file, variations, values));

  auto example = first_readable(files);
  record.counts_steps = example->kind() == sampling;
  Description description = example->describe();
  for (const Variation &variation : variations)
    description.emplace_back(
        "Varied", std::format("{} = {}", variation.name, joined(variation.values, " | ")));
  RunRecord command{"sweep"};
  for (const Variation &variation : variations)
    command.command += std::format(" --vary {}={}", variation.name, joined(variation.values, "|"));
  command.command += varied.are_paired ? " --together" : "";
  for (std::size_t i = 0; i < files.size(); ++i) {
    record.runs.push_back({all_values[i], std::format("run-{}", i + 1)});
    command.identity += data_stamp(files[i]);
  }
  Recorder recorder(file, example->kind(), std::move(command), options, screen);
  example.reset();
  return recorder.carry_out([&] {
    recorder.describe(std::move(description));
    return do_runs(files, options, std::move(record), recorder);
  });
}

} // namespace rhoflow
