#include "solvers/studies/run.h"

#include "solvers/formula/simd.h"
#include "solvers/io/text.h"
#include "solvers/io/vtk_series.h"
#include "solvers/numerics/parallel.h"
#include "solvers/studies/version.h"

#include <fmt/core.h>

#include <mutex>

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

std::string aligned(const std::vector<std::vector<std::string>> &rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto &row : rows)
    for (std::size_t k = 0; k < row.size(); ++k)
      widths[k] = std::max(widths[k], row[k].size());
  std::string text;
  for (const auto &row : rows) {
    std::string line;
    for (std::size_t k = 0; k < row.size(); ++k)
      line += fmt::format("{:<{}}", row[k], widths[k] + 2);
    text +=
        fmt::format("{}{}", text.empty() ? "" : "\n", line.erase(line.find_last_not_of(' ') + 1));
  }
  return text;
}

/// Keeps the log and the ParaView files, and passes notes and progress on to the screen.
class Recorder : public Observer {
public:
  Recorder(OutputFolder &folder, Observer &screen) : folder(folder), screen(screen) {}

  void progress(std::string_view task, double fraction) override {
    screen.progress(task, fraction);
  }
  void note(const std::string &line) override {
    detail(line);
    screen.note(line);
  }
  void detail(const std::string &line) override {
    const std::scoped_lock lock(mutex);
    log += line + '\n';
  }
  void timing(std::string_view phase, double seconds) override {
    const std::scoped_lock lock(mutex);
    auto entry = std::ranges::find(timings, phase, &Timing::phase);
    if (entry == timings.end())
      entry = timings.insert(entry, {std::string(phase), 0});
    entry->seconds += seconds;
  }

  bool wants_frames() const override { return true; }
  void frame(std::string_view name, const Frame &frame) override {
    const PhaseTimer timer(*this, "writing ParaView files");
    series.try_emplace(std::string(name), std::string(name)).first->second.add(frame, folder);
  }

  void finish() {
    for (const auto &entry : series)
      entry.second.finish(folder);
    log += "\nSeconds by phase\n";
    for (const auto &[phase, seconds] : timings)
      log += fmt::format("  {:<32}{:.4f}\n", phase, seconds);
    write_text_file(folder.file("log.txt"), log);
  }

private:
  struct Timing {
    std::string phase;
    double seconds;
  };

  OutputFolder &folder;
  Observer &screen;
  std::mutex mutex;
  std::string log;
  std::vector<Timing> timings;
  std::map<std::string, VtkSeries> series;
};

/// Later output times may be added; anything else must be as it was.
void require_same_problem(const ParameterFile &file, const fs::path &folder) {
  const auto record = OutputFolder::earlier_file(folder, "parameters.prm");
  if (!record && fs::exists(folder) && !fs::is_empty(folder))
    throw InputError(fmt::format("{} holds no run to resume", folder.string()));
  if (!record)
    return;
  const ParameterFile earlier(*record);
  for (const Key &key : keys::all()) {
    const std::string now = file.recorded_text(key);
    const std::string before = earlier.recorded_text(key);
    if (now != before && !(&key == &keys::output_times && now.starts_with(before + ",")))
      throw InputError(key, fmt::format("cannot resume {}: this key was '{}' and is now '{}'",
                                        folder.string(), before, now));
  }
}

fs::path choose_folder(const ParameterFile &file, const RunOptions &options) {
  const fs::path usual = fs::path("output") / file.source().stem();
  return options.folder.value_or(
      options.overwrite || options.resume ? usual : OutputFolder::first_free(usual));
}

/// A result that is not a number is withheld, never written.
void withhold_undefined(Results &results) {
  const auto is_undefined = [](const Estimate &estimate) {
    return !std::isfinite(estimate.value) || std::isnan(estimate.error);
  };
  const auto first = std::ranges::find_if(results.estimates, is_undefined);
  if (first != results.estimates.end() && !results.shortfall)
    results.shortfall = fmt::format("{} at t = {:g} is not finite", first->quantity, first->time);
  std::erase_if(results.estimates, is_undefined);
}

/// The numbers are worth keeping even if their pictures cannot be drawn.
std::vector<Figure> draw_figures(const Results &solved, const Results &sampled,
                                 OutputFolder &folder, Observer &observer) {
  const PhaseTimer timer(observer, "drawing plots");
  std::vector<Plot> plots = solved.plots;
  plots.insert(plots.end(), sampled.plots.begin(), sampled.plots.end());
  try {
    return draw_plots(std::move(plots), folder);
  } catch (const std::runtime_error &error) {
    observer.note(fmt::format("The report has no plots: {}.", error.what()));
    return {};
  }
}

} // namespace

RunOutcome run(const ParameterFile &file, const RunOptions &options, Observer &screen) {
  const auto start = std::chrono::steady_clock::now();
  const auto seconds_so_far = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  const auto study = read_study(file);
  const Description description = study->describe();
  const fs::path path = choose_folder(file, options);
  if (options.resume)
    require_same_problem(file, path);

  OutputFolder folder(path, options.overwrite || options.resume);
  write_text_file(folder.file("parameters.prm"), file.record(study->kind()));
  Recorder recorder(folder, screen);
  recorder.timing("reading", seconds_so_far());
  recorder.detail(fmt::format("{}\n{} threads, {} doubles to a vector register, seed {}\n",
                              version(), n_threads(), simd::n_lanes(), file.text(keys::seed)));
  recorder.note(description_text(description) + '\n');

  Results solved = study->solve(recorder);
  Results sampled = study->cross_check(recorder);
  withhold_undefined(solved);
  withhold_undefined(sampled);
  RunOutcome outcome{path, side_by_side(solved, sampled), {}};
  outcome.verdict = judge(outcome.rows, solved.shortfall);
  const std::vector<Figure> figures = draw_figures(solved, sampled, folder, recorder);
  {
    const PhaseTimer timer(recorder, "writing tables and the report");
    write_text_file(folder.file("results.csv"), results_csv(outcome.rows));
    for (const Results *results : {&solved, &sampled})
      for (const Table &table : results->tables)
        write_text_file(folder.file(table.name + ".csv"), table_csv(table));
    write_text_file(folder.file("report.html"),
                    report_html(file.source().stem().string(), description, outcome.verdict.line,
                                outcome.rows, figures));
  }
  recorder.detail('\n' + outcome.verdict.line);
  recorder.timing("whole run", seconds_so_far());
  recorder.finish();
  for (const fs::path &renamed : folder.commit())
    screen.note(fmt::format("A file that rhoflow did not write was in the way; it is now {}",
                            renamed.string()));
  return outcome;
}

std::string description_text(const Description &description) {
  std::vector<std::vector<std::string>> rows;
  for (const auto &[label, text] : description)
    rows.push_back({label, text});
  return aligned(rows);
}

std::string comparison_text(const std::vector<Comparison> &rows) {
  return aligned(readable_cells(rows));
}

} // namespace rhoflow
