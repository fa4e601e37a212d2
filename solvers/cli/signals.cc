#include "solvers/cli/signals.h"

#include "solvers/io/checkpoints.h"

#include <csignal>
#include <iostream>
#include <semaphore.h>

namespace rhoflow {
namespace {

/// Posting one is among the few things that a signal handler may do.
sem_t signalled;

void wait_and_stop(bool speaks, bool has_partners, int status) {
  while (sem_wait(&signalled) != 0)
    continue;
  try {
    const bool was_running = Checkpoints::save_all() > 0;
    if (speaks)
      std::cerr << (was_running
                        ? "\nrhoflow: stopped; run the same command with --resume to go on\n"
                        : "\nrhoflow: stopped\n");
  } catch (const std::exception &error) {
    std::cerr << "\nrhoflow: stopped, but " << error.what() << '\n';
  }
  // The launcher kills all ranks once one has ended, and the others may still be writing.
  if (has_partners)
    std::this_thread::sleep_for(std::chrono::seconds(1));
  std::_Exit(status);
}

} // namespace

void stop_gracefully_on_signals(const Team &team, int status) {
  sem_init(&signalled, 0, 0);
  std::thread(wait_and_stop, team.is_leader(), !team.is_alone(), status).detach();
  struct sigaction action{};
  action.sa_handler = [](int) { sem_post(&signalled); };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM})
    sigaction(signal, &action, nullptr);
  // A limit on the size of files is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

} // namespace rhoflow
