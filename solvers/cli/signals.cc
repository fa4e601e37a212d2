#include "solvers/cli/signals.h"

#include "solvers/io/checkpoints.h"
#include "solvers/io/output_folder.h"
#include "solvers/numerics/resource_limits.h"

#include <csignal>
#include <cstdio>
#include <semaphore.h>
#include <utility>

namespace rhoflow {
namespace {

/// Posting one is among the few things that a signal handler may do.
sem_t signalled;
std::atomic<std::time_t> first_interrupt = 0;
/// Whoever takes it decides how the program ends.
std::mutex ending;

/// `timeout` and shells signal twice in a row, so only an interrupt that comes later is impatience.
void on_signal(int signal) {
  std::time_t first = 0;
  if (signal == SIGINT && !first_interrupt.compare_exchange_strong(first, std::time(nullptr)) &&
      std::time(nullptr) > first + 1) {
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }
  sem_post(&signalled);
}

/// Returns true for a signal, and false if the time limit has gone unheeded.
bool wait_for_signal(double time_limit) {
  // Time for a step that cannot be broken off, or for the pictures of a finished solve.
  const double overrun = std::max(15.0, time_limit / 4);
  timespec end{};
  clock_gettime(CLOCK_MONOTONIC, &end);
  end.tv_sec += std::llround(std::min(time_limit + overrun, 1e9));
  for (bool is_writing = false; sem_clockwait(&signalled, CLOCK_MONOTONIC, &end) != 0;)
    if (errno == ETIMEDOUT) {
      if (n_cuts() == 0 || std::exchange(is_writing, true))
        return false;
      // The limit was heeded, so the results are being written.
      end.tv_sec += std::llround(std::min(4 * overrun, 1e9));
    }
  return true;
}

void wait_and_stop(bool is_leader, bool has_partners, int status, double time_limit) {
  const bool was_signalled = wait_for_signal(time_limit);
  ending.lock();
  OutputFolder::forbid_commits();
  std::string message = was_signalled ? "stopped" : "stopped well past the time limit";
  try {
    if (Checkpoints::save_all())
      message += "; run the same command with --resume to go on";
    // The launcher also sends a signal when a rank has met bad input, and that rank has spoken.
    else if (has_partners && was_signalled)
      message.clear();
  } catch (const std::exception &error) {
    message += std::string(", but ") + error.what();
  }
  if (is_leader && !message.empty())
    std::fputs(("\nrhoflow: " + message + '\n').c_str(), stderr);
  // The launcher kills all ranks once one has ended, and the others may still be writing.
  if (has_partners)
    std::this_thread::sleep_for(std::chrono::seconds(1));
  std::_Exit(status);
}

} // namespace

GracefulStop::GracefulStop(const Team &team, int status, double time_limit) {
  sem_init(&signalled, 0, 0);
  std::thread(wait_and_stop, team.is_leader(), !team.is_alone(), status, time_limit).detach();
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGPIPE, SIGXCPU})
    sigaction(signal, &action, nullptr);
  // Under nohup, a run goes on.
  if (struct sigaction earlier{};
      sigaction(SIGHUP, nullptr, &earlier) == 0 && earlier.sa_handler != SIG_IGN)
    sigaction(SIGHUP, &action, nullptr);
  // A limit on the size of files is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

GracefulStop::~GracefulStop() {
  ending.lock();
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, SIG_DFL);
}

} // namespace rhoflow
