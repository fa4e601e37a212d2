#include "solvers/io/gnuplot.h"

#include <array>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

namespace rhoflow {

Gnuplot::Gnuplot(const std::filesystem::path &script) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    start_error = errno;
    return;
  }
  std::array<std::string, 4> words{"gnuplot", "--default-settings", "/dev/stdin",
                                   script.filename().string()};
  const std::array<char *, 5> arguments{words[0].data(), words[1].data(), words[2].data(),
                                        words[3].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, script.parent_path().c_str());
  posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
  // If this program is killed, gnuplot would complain of the missing script after the prompt.
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  // In a group of its own, it is spared the signals that stop this program.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  start_error =
      posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[0]);
  gate = ends[1];
}

Gnuplot::~Gnuplot() {
  if (gate < 0)
    return;
  if (start_error == 0) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }
  close(gate);
}

void Gnuplot::run() {
  if (start_error != 0)
    throw std::runtime_error(std::string("cannot run gnuplot: ") + std::strerror(start_error));
  close(std::exchange(gate, -1));
  int status = 0;
  if (waitpid(child, &status, 0) < 0 || status != 0)
    throw std::runtime_error("gnuplot failed; run it on plots/plots.gp to see why");
}

} // namespace rhoflow
