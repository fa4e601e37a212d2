#pragma once

#include "solvers/io/checkpoints.h"
#include "solvers/io/report.h"
#include "solvers/io/result_tables.h"
#include "solvers/numerics/resource_limits.h"
#include "solvers/problem/observer.h"
#include "solvers/studies/run_folder.h"
#include "solvers/studies/stopwatch.h"

#include <mutex>

namespace rhoflow {

/// What a command has to tell once its folder is written.
struct Outcome {
  std::filesystem::path folder;
  std::string tables;
  Verdict verdict;
  std::vector<Comparison> rows = {}; ///< Of a single run.
};

/// Owns the output folder of a run or a study, keeps its log, and passes notes and progress on to
/// the screen. Unless `finish` is reached, only checkpoints are left written. Each rank has one,
/// and the leader's writes the files.
class Recorder : public Observer {
public:
  /// `command` need name only the command, and the data that `file` does not.
  Recorder(const ParameterFile &file, Kinds kind, RunRecord command, const RunOptions &options,
           Observer &screen);

  /// Returns the outcome of `work`, which must end in `finish`, unless the folder has it already.
  Outcome carry_out(const std::function<Outcome()> &work);

  void progress(std::string_view task, double fraction) override {
    checkpoints.require_success();
    screen.progress(task, fraction);
  }
  void note(const std::string &line) override;
  void detail(const std::string &line) override;
  void timing(std::string_view phase, double seconds) override;
  Journal *journal() override { return &*checkpoints.journal; }

  /// Shows the problem as understood. The report repeats it.
  void describe(Description lines);
  /// A line for the screen and the log, which the report leaves out.
  void announce(const std::string &line);
  void write(const std::string &name, std::string_view text);
  /// Whether a limit on time or memory has cut any work short. All ranks ask together.
  bool was_cut_short() const { return folder.team.any(n_cuts() > n_earlier_cuts); }
  /// Draws the plots, writes the report and the log, and moves all files into place. The
  /// checkpoints stay if the work was cut short.
  Outcome finish(Outcome outcome, std::vector<ReportTable> tables, std::vector<Plot> plots);

  RunRecord record;
  Resumption resumption;
  OutputFolder folder;
  Checkpoints checkpoints;

private:
  struct Timing {
    std::string phase;
    double seconds;
  };

  Checkpoints::Settings agreed_settings(const ParameterFile &file, Kinds kind, double interval);
  void write_report(const Verdict &verdict, std::vector<ReportTable> tables,
                    std::vector<Plot> plots);

  Observer &screen;
  std::optional<Plotter> plotter;
  Report report;
  Stopwatch stopwatch;
  unsigned n_earlier_cuts = n_cuts();
  std::mutex mutex;
  std::string log;
  std::vector<Timing> timings;
};

/// Lines with their labels aligned.
std::string description_text(const Description &description);
/// The same for a report's tables, under their titles.
std::string tables_text(std::span<const ReportTable> tables);

} // namespace rhoflow
