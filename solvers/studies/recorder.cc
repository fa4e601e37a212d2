#include "solvers/studies/recorder.h"

#include "solvers/formula/simd.h"
#include "solvers/io/file_writing.h"
#include "solvers/numerics/open_blas.h"
#include "solvers/studies/archived_results.h"
#include "solvers/studies/version.h"

#include <format>

namespace rhoflow {
namespace {

RunRecord completed(RunRecord record, const ParameterFile &file) {
  record.identity += version() + '\n' + identity_of(file) + data_stamp(file);
  return record;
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

} // namespace

Recorder::Recorder(const ParameterFile &file, Kinds kind, RunRecord command,
                   const RunOptions &options, Observer &screen)
    : record(completed(std::move(command), file)),
      folder(choose_folder(file, record, options, resumption)),
      checkpoints(agreed_settings(file, kind, options.checkpoint_interval)), screen(screen),
      report{file.source().stem().string(), {}, {}} {
  report.parameters = file.record(kind);
  report.version = version();
  log = std::format(
      "{}\n{} rank{} of {} threads, {} doubles to a vector register, BLAS for {}, seed {}\n\n",
      version(), folder.team.size, folder.team.is_alone() ? "" : "s", n_threads(), simd::n_lanes(),
      blas_kernels(), file.text(keys::seed));
}

/// Only the leader has looked into the folder.
Checkpoints::Settings Recorder::agreed_settings(const ParameterFile &file, Kinds kind,
                                                double interval) {
  unpack(folder.team.gather(packed(resumption)).front(), resumption);
  record.may_overwrite = resumption.may_overwrite;
  return {folder.path(),   file.record(kind), identity_of(file) + data_stamp(file),
          record.stored(), interval,          resumption.resumes};
}

Outcome Recorder::carry_out(const std::function<Outcome()> &work) {
  if (!resumption.known_outcome.empty()) {
    Outcome known{folder.path(), {}, {}};
    unpack(resumption.known_outcome, known);
    screen.note("This run is finished already, and its results stay as they are.");
    checkpoints.discard();
    return known;
  }
  write("parameters.prm", report.parameters);
  if (folder.team.is_leader())
    plotter.emplace(folder);
  for (const std::string &remark : checkpoints.remarks)
    announce(remark);
  try {
    return work();
  } catch (const InputError &) {
    checkpoints.discard();
    throw;
  }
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
  } catch (const std::system_error &) {
    throw;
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

Outcome Recorder::finish(Outcome outcome, std::vector<ReportTable> tables,
                         std::vector<Plot> plots) {
  outcome.folder = folder.path();
  const bool is_unfinished = was_cut_short();
  if (!folder.team.is_alone())
    detail(traffic_text(folder.team));
  if (folder.team.is_leader()) {
    write_report(outcome.verdict, std::move(tables), std::move(plots));
    record.outcome = is_unfinished ? "" : packed(outcome);
    write_checkpoint(folder.file(std::string(RunRecord::file_name)), record.stored());
    // Work that was cut short may have found less than the folder holds.
    if (resumption.keeps_earlier || is_unfinished)
      folder.keep_earlier_run();
  }
  folder.commit();
  for (const std::string &remark : folder.remarks)
    screen.note(remark);
  folder.team.wait_for_all();
  if (is_unfinished)
    screen.note("With more time or memory, the same command with --resume goes on from here.");
  else
    checkpoints.discard();
  return outcome;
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
