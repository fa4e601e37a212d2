#include "solvers/io/examples_reader.h"
#include "tests/fuzz/fuzz_target.h"

#include <algorithm>

namespace rhoflow::testing {

void try_input(const std::string &bytes) {
  Notes notes;
  const Examples examples =
      read_libsvm(saved_as(bytes.starts_with("\x1f\x8b") ? "data.gz" : "data", bytes), &notes);
  std::size_t n_rows = 0;
  std::size_t n_entries = 0;
  for (const Examples::Block &block : examples.blocks) {
    n_rows += block.n_rows;
    n_entries += block.dense.size() - std::ranges::count(block.dense, 0);
    for (const Examples::Tile &tile : block.tiles)
      n_entries += tile.values.size();
  }
  require(n_rows == examples.n_rows() && n_entries == examples.n_entries, "nothing is lost");
}

} // namespace rhoflow::testing
