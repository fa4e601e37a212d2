#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rhoflow::testing {

/// A path relative to the top of the source tree.
std::filesystem::path source_path(const std::string &relative);

struct ProgramRun {
  int status;
  std::string output; ///< Standard output and standard error.
};

/// A temporary folder that is removed with this object.
class Scratch {
public:
  Scratch();
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch();

  std::filesystem::path operator/(const std::string &name) const { return folder / name; }
  std::filesystem::path write(const std::string &name, const std::string &text) const;
  /// Runs the rhoflow program in this folder, through a command such as `timeout` if one is given.
  ProgramRun run(const std::vector<std::string> &arguments,
                 std::vector<std::string> launcher = {}) const;

private:
  std::filesystem::path folder;
};

} // namespace rhoflow::testing
