#pragma once

#include "solvers/problem/observer.h"

#include <mutex>
#include <thread>

namespace rhoflow {

/// Shows progress as a bar with the time left on a terminal, and as occasional lines elsewhere. A
/// thread does that, so that a task that cannot tell its fraction still shows how long it has run.
class Console : public Observer {
public:
  explicit Console(bool quiet);
  Console(const Console &) = delete;
  Console &operator=(const Console &) = delete;
  ~Console() override;

  void progress(std::string_view task, double fraction) override;
  void note(const std::string &line) override;

private:
  using Clock = std::chrono::steady_clock;
  void keep_showing(const std::stop_token &stop);
  void show_progress();
  /// Replaces the bar. A failed write is no error: a closed pipe stops the run by its signal.
  void show(const std::string &text);

  bool quiet;
  bool is_terminal;
  bool shows_bar = false;
  std::mutex mutex;
  std::string current_task = "Working";
  double done = 0;
  Clock::time_point task_start = Clock::now();
  std::jthread painter;
};

} // namespace rhoflow
