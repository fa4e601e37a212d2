#include "solvers/cli/console.h"

#include <unistd.h>

#include <condition_variable>
#include <format>
#include <utility>

namespace rhoflow {
namespace {

std::string duration_text(double seconds) {
  if (seconds < 100)
    return std::format("{:.0f} s", std::ceil(seconds));
  return seconds < 6000 ? std::format("{:.0f} min", seconds / 60)
                        : std::format("{:.1f} h", seconds / 3600);
}

} // namespace

Console::Console(bool quiet) : quiet(quiet), is_terminal(isatty(STDOUT_FILENO) == 1) {
  if (!quiet)
    painter = std::jthread([this](const std::stop_token &stop) { keep_showing(stop); });
}

Console::~Console() {
  painter = {};
  show("");
}

void Console::progress(std::string_view task, double fraction) {
  const std::scoped_lock lock(mutex);
  if (task != current_task || (done >= 1 && fraction < 1)) {
    current_task = task;
    task_start = Clock::now();
  }
  done = fraction;
}

void Console::note(const std::string &line) {
  const std::scoped_lock lock(mutex);
  if (!quiet)
    show(line + '\n');
}

void Console::keep_showing(const std::stop_token &stop) {
  using namespace std::chrono_literals;
  std::condition_variable_any alarm;
  std::unique_lock lock(mutex);
  while (!alarm.wait_for(lock, stop, is_terminal ? 200ms : 5000ms,
                         [&] { return stop.stop_requested(); }))
    show_progress();
}

void Console::show_progress() {
  constexpr int bar_width = 20;
  const double elapsed = std::chrono::duration<double>(Clock::now() - task_start).count();
  const bool has_fraction = done > 0 && done < 1;
  const std::string status = has_fraction ? std::format("{:3.0f}%, {} left", 100 * done,
                                                        duration_text(elapsed * (1 - done) / done))
                                          : duration_text(elapsed) + " so far";
  if (!is_terminal)
    show(std::format("{}: {}\n", current_task, status));
  else if (has_fraction)
    show(std::format("{:.36} [{:<{}}] {}", current_task,
                     std::string(static_cast<std::size_t>(done * bar_width), '#'), bar_width,
                     status));
  else
    show(std::format("{:.62}: {}", current_task, status));
  shows_bar = is_terminal;
}

void Console::show(const std::string &text) {
  std::fputs(((std::exchange(shows_bar, false) ? "\r\033[K" : "") + text).c_str(), stdout);
  std::fflush(stdout);
}

} // namespace rhoflow
