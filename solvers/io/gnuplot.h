#pragma once

#include <filesystem>

namespace rhoflow {

/// A gnuplot process. It takes longer to start than to draw, so it starts before its script exists.
class Gnuplot {
public:
  explicit Gnuplot(const std::filesystem::path &script);
  Gnuplot(const Gnuplot &) = delete;
  Gnuplot &operator=(const Gnuplot &) = delete;
  ~Gnuplot();

  /// Runs the script in its own folder, once. Throws a `std::runtime_error` if that fails.
  void run();

private:
  int child = 0;
  int gate = -1; ///< gnuplot reads from this pipe, and goes on to the script when it is closed.
  int start_error = 0;
};

} // namespace rhoflow
