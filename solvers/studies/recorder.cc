#include "solvers/studies/recorder.h"

#include "solvers/formula/simd.h"
#include "solvers/io/text.h"
#include "solvers/numerics/parallel.h"
#include "solvers/studies/inner_run.h"
#include "solvers/studies/version.h"

#include <format>

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

/// Later output times may be added; anything else must be as it was.
void require_same_problem(const ParameterFile &file, const fs::path &folder) {
  const fs::path checkpointed = Checkpoints::parameters_in(folder);
  const auto record = fs::exists(checkpointed)
                          ? checkpointed
                          : OutputFolder::earlier_file(folder, "parameters.prm");
  if (!record && !OutputFolder::is_unused(folder))
    throw InputError(std::format("{} holds no run to resume", folder.string()));
  if (!record)
    return;
  const ParameterFile earlier(*record);
  for (const Key &key : keys::all()) {
    const std::string now = file.recorded_text(key);
    const std::string before = earlier.recorded_text(key);
    if (now != before && !(&key == &keys::output_times && now.starts_with(before + ",")))
      throw InputError(key, std::format("cannot resume {}: this key was '{}' and is now '{}'",
                                        folder.string(), before, now));
  }
}

std::string identity_with_data(const ParameterFile &file) {
  std::string stamp = identity_of(file);
  std::error_code unread;
  for (const Key *key :
       {&keys::data_file, &keys::mesh_file, &keys::training_file, &keys::test_file})
    if (file.has(*key))
      stamp += std::format("{} {}\n", fs::file_size(file.path(*key), unread),
                           fs::last_write_time(file.path(*key), unread).time_since_epoch().count());
  return stamp;
}

/// What the busiest rank has sent.
std::string traffic_text(const Team &team) {
  const auto [n_reductions, n_reduced, n_messages, n_sent] = team.traffic;
  std::vector<double> most{1.0 * n_messages, 1.0 * n_sent};
  team.reduce(most, Team::Reduction::max);
  return std::format(
      "Each of {} ranks took part in {} reductions of {} numbers in all, and sent at most {:.0f} "
      "messages with {:.0f} numbers to its neighbours.",
      team.size, n_reductions, n_reduced, most[0], most[1]);
}

fs::path choose_folder(const ParameterFile &file, const RunOptions &options) {
  const fs::path usual = fs::path("output") / file.source().stem();
  fs::path path = options.folder.value_or(
      options.overwrite || options.resume ? usual : OutputFolder::first_free(usual));
  if (options.resume)
    require_same_problem(file, path);
  return path;
}

} // namespace

Recorder::Recorder(const ParameterFile &file, Kinds kind, const RunOptions &options,
                   Observer &screen)
    : folder(choose_folder(file, options), options.overwrite || options.resume),
      checkpoints({folder.path(), file.record(kind), identity_with_data(file),
                   options.checkpoint_interval, options.resume}),
      screen(screen), report{file.source().stem().string(), {}, {}} {
  report.parameters = file.record(kind);
  report.version = version();
  if (folder.team.is_leader()) {
    // A resumed run reads this file, so it must never be seen in part.
    const fs::path record = folder.file("parameters.prm");
    write_text_file(record.string() + ".part", report.parameters);
    fs::rename(record.string() + ".part", record);
    plotter.emplace(folder);
  }
  log = std::format("{}\n{} rank{} of {} threads, {} doubles to a vector register, seed {}\n\n",
                    version(), folder.team.size, folder.team.is_alone() ? "" : "s", n_threads(),
                    simd::n_lanes(), file.text(keys::seed));
  for (const std::string &remark : checkpoints.remarks)
    announce(remark);
}

void Recorder::note(const std::string &line) {
  announce(line);
  const std::scoped_lock lock(mutex);
  report.notes.push_back(line);
}

void Recorder::detail(const std::string &line) {
  const std::scoped_lock lock(mutex);
  log += line + '\n';
}

void Recorder::timing(std::string_view phase, double seconds) {
  const std::scoped_lock lock(mutex);
  auto entry = std::ranges::find(timings, phase, &Timing::phase);
  if (entry == timings.end())
    entry = timings.insert(entry, {std::string(phase), 0});
  entry->seconds += seconds;
}

void Recorder::describe(Description lines) {
  announce(description_text(lines) + '\n');
  report.description = std::move(lines);
}

void Recorder::announce(const std::string &line) {
  detail(line);
  screen.note(line);
}

void Recorder::write(const std::string &name, std::string_view text) {
  if (folder.team.is_leader())
    write_text_file(folder.file(name), text);
}

void Recorder::write_report(const Verdict &verdict, std::vector<ReportTable> tables,
                            std::vector<Plot> plots) {
  try {
    const PhaseTimer timer(*this, "drawing plots");
    report.figures = plotter->draw(std::move(plots));
  } catch (const std::runtime_error &error) {
    // The numbers are worth keeping even if their pictures cannot be drawn.
    note(std::format("The report has no plots: {}.", error.what()));
  }
  {
    const PhaseTimer timer(*this, "writing the report");
    report.verdict = verdict;
    report.tables = std::move(tables);
    write("report.html", report_html(report));
  }
  timing("whole run, after reading", stopwatch.seconds());
  log += std::format("\n{}\n\nSeconds by phase\n", verdict.line);
  for (const auto &[phase, seconds] : timings)
    log += std::format("  {:<32}{:.4f}\n", phase, seconds);
  write("log.txt", log);
}

void Recorder::finish(const Verdict &verdict, std::vector<ReportTable> tables,
                      std::vector<Plot> plots) {
  if (!folder.team.is_alone())
    detail(traffic_text(folder.team));
  if (folder.team.is_leader())
    write_report(verdict, std::move(tables), std::move(plots));
  for (const fs::path &renamed : folder.commit())
    screen.note(std::format("A file that rhoflow did not write was in the way; it is now {}",
                            renamed.string()));
  folder.team.wait_for_all();
  checkpoints.discard();
}

std::string description_text(const Description &description) {
  TextTable rows;
  for (const auto &[label, text] : description)
    rows.push_back({label, text});
  return aligned(rows);
}

std::string tables_text(std::span<const ReportTable> tables) {
  std::string text;
  for (const ReportTable &table : tables)
    text += std::format("{}{}{}", text.empty() ? "" : "\n\n",
                        table.title.empty() ? "" : table.title + '\n', aligned(table.cells));
  return text;
}

} // namespace rhoflow
