#include "solvers/cli/console.h"

#include <unistd.h>

#include <format>
#include <print>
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

Console::Console(bool quiet) : quiet(quiet), is_terminal(isatty(STDOUT_FILENO) == 1) {}

Console::~Console() {
  clear_bar();
}

void Console::clear_bar() {
  if (std::exchange(shows_bar, false))
    std::fputs("\r\033[K", stdout);
  std::fflush(stdout);
}

void Console::progress(std::string_view task, double fraction) {
  using namespace std::chrono_literals;
  const std::scoped_lock lock(mutex);
  const auto now = Clock::now();
  if (task != current_task) {
    current_task = task;
    task_start = now;
  }
  if (quiet || now - last_shown < (is_terminal ? 100ms : 5000ms) || !(fraction > 0))
    return;
  last_shown = now;

  fraction = std::min(fraction, 1.0);
  const double elapsed = std::chrono::duration<double>(now - task_start).count();
  const std::string status = std::format("{:3.0f}%, {} left", 100 * fraction,
                                         duration_text(elapsed * (1 - fraction) / fraction));
  constexpr int bar_width = 20;
  if (is_terminal)
    std::print("\r\033[K{:.36} [{:<{}}] {}", task,
               std::string(static_cast<std::size_t>(fraction * bar_width), '#'), bar_width, status);
  else
    std::println("{}: {}", task, status);
  shows_bar = is_terminal;
  std::fflush(stdout);
}

void Console::note(const std::string &line) {
  const std::scoped_lock lock(mutex);
  clear_bar();
  if (!quiet)
    std::println("{}", line);
  std::fflush(stdout);
}

} // namespace rhoflow
