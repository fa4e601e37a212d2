#pragma once

// The public interface of the library. It needs the standard library alone.

#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace rhoflow {

/// The message names the key and the cause, as the program's would.
class BadProblem : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// One row of results.csv.
struct Result {
  std::string quantity;
  double time; ///< Infinite for the stationary state.
  double value;
  double error;
  std::optional<double> particles;
  std::optional<double> particles_error;
};

struct Answer {
  std::vector<Result> results;
  bool is_trusted; ///< The tolerance is met, and the particles do not disagree.
  std::string verdict;

  /// Throws `std::out_of_range` if there is no such result.
  const Result &at(std::string_view quantity, double time) const;
};

class ParameterFile;

/// The keys of a parameter file. Copies are independent. Solve one problem at a time: each solve
/// uses all threads.
class Problem {
public:
  /// With no key set.
  Problem();
  /// From a .prm or .json file.
  explicit Problem(const std::filesystem::path &path);

  /// `key` is as in "Dynamics/Potential".
  Problem &set(std::string_view key, std::string_view value);
  Problem &set(std::string_view key, double value);
  /// By default, and for 0, there is one thread for each core.
  Problem &set_threads(unsigned n);

  /// The problem as understood, like `rhoflow check`.
  std::string describe() const;
  /// Solves and cross-checks, and neither prints nor writes.
  Answer solve() const;
  /// Also writes the output folder, like `rhoflow run`.
  Answer run(const std::filesystem::path &folder, bool may_overwrite = false) const;

private:
  std::shared_ptr<const ParameterFile> file;
  unsigned thread_count = 0;
};

} // namespace rhoflow
