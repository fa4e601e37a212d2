#include "solvers/io/child_process.h"

#include "solvers/io/text.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <locale>
#include <system_error>

namespace rhoflow {
namespace {

enum ChildStatus { returned = 0, threw = 86 };

int checked_call(int result, const char *name) {
  if (result < 0)
    throw std::system_error(errno, std::generic_category(), name);
  return result;
}

[[noreturn]] void be_the_child(const std::function<std::string()> &action,
                               const MemoryFile &answer) noexcept {
  // A crash is expected here, so it must leave no core file and no library's stack trace.
  const rlimit nothing{0, 0};
  setrlimit(RLIMIT_CORE, &nothing);
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGINT, SIGTERM, SIGXCPU})
    std::signal(signal, SIG_DFL);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    dup2(open("/dev/null", O_WRONLY), stream);
  try {
    try {
      // Libraries read numbers by the locale, which a host program may have set.
      std::locale::global(std::locale::classic());
      write_text_file(answer.path(), action());
      _exit(returned);
    } catch (const std::exception &error) {
      write_text_file(answer.path(), error.what());
      _exit(threw);
    }
  } catch (...) {
    _exit(EXIT_FAILURE);
  }
}

} // namespace

MemoryFile::MemoryFile()
    : descriptor(checked_call(memfd_create("rhoflow", MFD_CLOEXEC), "memfd_create")) {}

MemoryFile::~MemoryFile() {
  close(descriptor);
}

std::optional<std::string> run_in_child_process(const std::function<std::string()> &action) {
  const MemoryFile answer;
  const pid_t child = checked_call(fork(), "fork");
  if (child == 0)
    be_the_child(action, answer);
  int status = 0;
  checked_call(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)), "waitpid");
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
  if (code == threw)
    throw std::runtime_error(read_file(answer.path()));
  return code == returned ? std::optional(read_file(answer.path())) : std::nullopt;
}

} // namespace rhoflow
