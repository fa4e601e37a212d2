#include "tests/support/files.h"

#include "solvers/io/text.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace rhoflow::testing {

namespace fs = std::filesystem;

fs::path source_path(const std::string &relative) {
  return fs::path(RHOFLOW_SOURCE_DIR) / relative;
}

Scratch::Scratch() {
  std::string pattern = (fs::temp_directory_path() / "rhoflow-XXXXXX").string();
  if (!mkdtemp(pattern.data()))
    throw std::runtime_error("cannot make a temporary folder");
  folder = pattern;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

fs::path Scratch::write(const std::string &name, const std::string &text) const {
  fs::create_directories((folder / name).parent_path());
  write_text_file(folder / name, text);
  return folder / name;
}

ProgramRun Scratch::run(const std::vector<std::string> &arguments,
                        std::vector<std::string> launcher) const {
  std::vector<std::string> words = std::move(launcher);
  words.emplace_back(RHOFLOW_PROGRAM);
  words.append_range(arguments);
  std::vector<char *> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i)
    argv[i] = words[i].data();

  const Scratch capture;
  const fs::path output = capture / "output";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (failure != 0 || waitpid(child, &status, 0) != child)
    throw std::runtime_error("cannot run " + words[0]);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_text_file(output)};
}

} // namespace rhoflow::testing
