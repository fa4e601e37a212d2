#pragma once

#include <cstdint>
#include <vector>

namespace rhoflow {

/// Rows of inputs, each with a target. They are kept in blocks, each dense or sparse as suits it.
struct Examples {
  static constexpr std::size_t block_rows = 1024;
  /// The first layer's weights for this many columns fit in a core's own cache.
  static constexpr std::size_t tile_columns = 2048;

  /// The non-zero entries of a block in the columns from `first_column`, row by row.
  struct Tile {
    struct Run {
      std::uint16_t row;
      std::uint16_t n_entries;
    };

    std::size_t first_column = 0;
    std::vector<Run> runs = {};
    std::vector<std::uint16_t> columns = {};
    std::vector<double> values = {};
  };

  /// `block_rows` rows, or fewer in the last block.
  struct Block {
    std::size_t n_rows = 0;
    std::size_t n_dense_columns = 0; ///< Zero for a sparse block.
    std::vector<double> dense = {};  ///< By rows.
    std::vector<Tile> tiles = {};    ///< In order of their columns.
  };

  std::size_t n_rows() const { return targets.size(); }

  std::vector<double> targets;
  std::vector<Block> blocks;
  std::size_t n_columns = 0;
  std::size_t n_entries = 0; ///< That are not zero.
};

} // namespace rhoflow
