#include "solvers/studies/run.h"

#include "solvers/io/paraview_script.h"
#include "solvers/io/result_plots.h"
#include "solvers/io/vtk_series.h"

#include <ranges>

namespace rhoflow {
namespace {

/// Also turns frames into ParaView files and plots.
class RunRecorder : public Recorder {
public:
  RunRecorder(const ParameterFile &file, const Study &study, const RunOptions &options,
              Observer &screen)
      : Recorder(file, study.kind(), {"run"}, options, screen), densities(study.scene()) {}

  bool wants_frames() const override { return true; }
  void frame(std::string_view name, const Frame &frame) override {
    std::optional<PhaseTimer> timer(std::in_place, *this, "binning densities");
    densities.add(name, frame);
    timer.emplace(*this, "writing ParaView files");
    series.try_emplace(std::string(name), std::string(name)).first->second.add(frame, folder);
  }

  void finish_series() {
    for (const auto &entry : series)
      entry.second.finish(folder);
    if (!series.empty())
      write("view.py", paraview_script());
  }

  DensityPlots densities;

private:
  std::map<std::string, VtkSeries> series;
};

ReportTable results_table(const std::vector<Comparison> &rows) {
  ReportTable table{"",
                    "results.csv has these at full precision. A coloured row misses the tolerance, "
                    "or the particles disagree with it.",
                    readable_cells(rows)};
  for (const Comparison &row : rows)
    table.flagged.push_back(!row.solver.meets_tolerance() || row.disagrees());
  return table;
}

Outcome solve_and_record(const Study &study, RunRecorder &recorder) {
  recorder.describe(study.describe());
  const Findings findings = solve_and_check(study, recorder);
  const auto &[solved, sampled, rows, verdict] = findings;
  recorder.finish_series();
  recorder.write("results.csv", results_csv(rows));
  std::vector<Plot> plots = recorder.densities.plots(sampled);
  for (const Results *results : {&solved, &sampled}) {
    for (const Table &table : results->tables)
      recorder.write(table.name + ".csv", table_csv(table));
    plots.append_range(results->plots);
  }
  // The samplers plot their own histories, which count steps.
  if (study.kind() != sampling)
    plots.append_range(result_plots(rows) | std::views::as_rvalue);
  const ReportTable table = results_table(rows);
  return recorder.finish({{}, aligned(table.cells), verdict, rows}, {table}, std::move(plots));
}

} // namespace

Outcome run(const ParameterFile &file, const RunOptions &options, Observer &screen) {
  const Stopwatch reading;
  const auto study = read_study(file);
  RunRecorder recorder(file, *study, options, screen);
  recorder.timing("reading", reading.seconds());
  return recorder.carry_out([&] { return solve_and_record(*study, recorder); });
}

} // namespace rhoflow
