#pragma once

#include "solvers/problem/observer.h"

#include <mutex>

namespace rhoflow {

/// Shows progress as a bar with the time left on a terminal, and as occasional lines elsewhere.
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
  void clear_bar();

  bool quiet;
  bool is_terminal;
  bool shows_bar = false;
  std::mutex mutex;
  std::string current_task;
  Clock::time_point task_start;
  Clock::time_point last_shown = Clock::now();
};

} // namespace rhoflow
