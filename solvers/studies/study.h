#pragma once

#include "solvers/io/density_plots.h"
#include "solvers/io/notes.h"
#include "solvers/io/parameter_file.h"
#include "solvers/io/report.h"
#include "solvers/problem/observer.h"

namespace rhoflow {

/// What the user asked for, so that the verdict can tell what is missing.
struct Request {
  std::vector<double> times;           ///< Each has some result.
  std::vector<std::string> quantities; ///< Each has one at every positive, finite time.
  bool has_cross_check = false;
};

/// One kind of problem, read and checked, with its solver and its cross-check.
class Study {
public:
  virtual ~Study() = default;

  virtual Kinds kind() const = 0;
  virtual Description describe() const = 0;
  /// For the plots of densities. By default there are none.
  virtual Scene scene() const { return {}; }
  virtual Request request() const { return {}; }
  /// Claims about the input that bounds have left open, and that no error bar rests on.
  virtual std::vector<std::string> unproven() const { return {}; }
  virtual Results solve(Observer &observer) const = 0;
  /// The particles' estimates, under the solver's names. Empty if the cross-check is off.
  virtual Results cross_check(Observer &observer) const = 0;
};

/// The description, followed by the notes on the files that were read.
inline Description with_notes(Description lines, const Notes &notes) {
  for (const std::string &note : notes)
    lines.emplace_back("Note", note);
  return lines;
}

/// Reads every formula and file, and throws an `InputError` for any fault found without solving.
std::unique_ptr<Study> read_study(const ParameterFile &file);

} // namespace rhoflow
