#pragma once

#include "solvers/io/text.h"
#include "tests/support/files.h"

#include <gtest/gtest.h>

#include <map>
#include <span>

namespace rhoflow::testing {

using Words = std::vector<std::string>;

/// A shipped parameter file, with some keys changed.
struct ProgramCase {
  std::string name;
  std::string file;
  Words assignments = {};

  Words arguments(const std::string &folder, const Words &more = {}) const {
    Words words{source_path("parameters/" + file + ".prm"), "--output", folder};
    for (const std::string &assignment : assignments)
      words.insert(words.end(), {"--set", assignment});
    words.append_range(more);
    return words;
  }

  friend void PrintTo(const ProgramCase &one, std::ostream *out) { *out << one.name; }
};

inline Words on_ranks(unsigned n_ranks) {
  return {"timeout",
          "40",
          "mpirun",
          "--allow-run-as-root",
          "--oversubscribe",
          "--mca",
          "pml",
          "ob1",
          "--mca",
          "btl",
          "self,vader",
          "--mca",
          "mpi_yield_when_idle",
          "1",
          "-np",
          std::to_string(n_ranks)};
}

/// The value, its error, and the particles' if they have any, for each quantity and time.
inline std::map<std::string, std::vector<double>> numbers_in(const std::filesystem::path &folder) {
  std::map<std::string, std::vector<double>> numbers;
  const std::string text = read_text_file(folder / "results.csv");
  const auto lines = split_lines(text);
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const Words cells = split_list(line, ',');
    for (std::size_t k = 2; k < cells.size() && !cells[k].empty(); ++k)
      numbers[cells[0] + " at " + cells[1]].push_back(std::stod(cells[k]));
  }
  return numbers;
}

} // namespace rhoflow::testing
