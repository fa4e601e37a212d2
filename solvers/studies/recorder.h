#pragma once

#include "solvers/io/checkpoints.h"
#include "solvers/io/parameter_file.h"
#include "solvers/io/report.h"
#include "solvers/problem/observer.h"
#include "solvers/studies/stopwatch.h"

#include <mutex>

namespace rhoflow {

struct RunOptions {
  std::optional<std::filesystem::path> folder; ///< By default a free name under output/.
  bool overwrite = false;
  bool resume = false;
  double checkpoint_interval = 10; ///< In seconds.
};

/// What a command has to tell once its folder is written.
struct Outcome {
  std::filesystem::path folder;
  std::string tables;
  Verdict verdict;
};

/// Owns the output folder of a run or a study, keeps its log, and passes notes and progress on to
/// the screen. Unless `finish` is reached, only checkpoints are left written. Each rank has one,
/// and the leader's writes the files.
class Recorder : public Observer {
public:
  Recorder(const ParameterFile &file, Kinds kind, const RunOptions &options, Observer &screen);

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
  /// Draws the plots, writes the report and the log, and moves all files into place.
  void finish(const Verdict &verdict, std::vector<ReportTable> tables, std::vector<Plot> plots);

  OutputFolder folder;
  Checkpoints checkpoints;

private:
  struct Timing {
    std::string phase;
    double seconds;
  };

  void write_report(const Verdict &verdict, std::vector<ReportTable> tables,
                    std::vector<Plot> plots);

  Observer &screen;
  std::optional<Plotter> plotter;
  Report report;
  Stopwatch stopwatch;
  std::mutex mutex;
  std::string log;
  std::vector<Timing> timings;
};

/// Lines with their labels aligned.
std::string description_text(const Description &description);
/// The same for a report's tables, under their titles.
std::string tables_text(std::span<const ReportTable> tables);

} // namespace rhoflow
