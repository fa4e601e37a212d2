#include "solvers/cli/signals.h"

#include "solvers/io/checkpoints.h"

#include <csignal>
#include <iostream>
#include <semaphore.h>

namespace rhoflow {
namespace {

/// Posting one is among the few things that a signal handler may do.
sem_t signalled;

void wait_and_stop(const Team &team, int status) {
  const bool has_partners = !team.is_alone();
  while (sem_wait(&signalled) != 0)
    continue;
  // The launcher also sends a signal when a rank has failed, and that rank has spoken.
  const bool speaks = team.is_leader() && team.is_first_to_fail();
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

GracefulStop::GracefulStop(const Team &team, int status) {
  sem_init(&signalled, 0, 0);
  std::thread(wait_and_stop, std::cref(team), status).detach();
  struct sigaction action{};
  action.sa_handler = [](int) { sem_post(&signalled); };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM})
    sigaction(signal, &action, nullptr);
  // A limit on the size of files is then an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

GracefulStop::~GracefulStop() {
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, SIG_DFL);
}

} // namespace rhoflow
