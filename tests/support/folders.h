#pragma once

#include "tests/support/program_cases.h"

namespace rhoflow::testing {

/// The bytes of each file in a folder and below it.
inline std::map<std::string, std::string> contents_of(const std::filesystem::path &folder) {
  std::map<std::string, std::string> files;
  for (const auto &entry : std::filesystem::recursive_directory_iterator(folder))
    if (entry.is_regular_file())
      files[entry.path().lexically_relative(folder)] = read_file(entry);
  return files;
}

inline Words operator+(Words words, const Words &more) {
  words.append_range(more);
  return words;
}

/// A shell script around the program, which it calls as "$@".
inline Words in_shell(const std::string &script) {
  return {"sh", "-c", script, "sh"};
}

/// An Ornstein-Uhlenbeck process, whose mean is a exp(-t). It takes some milliseconds.
inline constexpr const char *quick_problem = R"(set Problem = fokker-planck
set Constants = a = 1
set Output times = 1
subsection Domain
  set Variables = x
end
subsection Dynamics
  set Potential = x^2/2
  set Temperature = 1
end
subsection Initial density
  set Point = a
end
subsection Observables
  set Averages = mean: x
end
subsection Particles
  set Count = 0
end
)";

} // namespace rhoflow::testing
