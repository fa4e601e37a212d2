#pragma once

#include "solvers/io/notes.h"
#include "solvers/problem/examples.h"

#include <filesystem>
#include <span>

namespace rhoflow {

/// Takes rows one at a time, and needs little more memory than the result.
class ExamplesBuilder {
public:
  struct Entry {
    std::uint32_t column;
    double value;
  };

  /// The entries' columns must increase.
  void add_row(double target, std::span<const Entry> entries);
  Examples finish();

private:
  void close_block();

  Examples examples;
  std::vector<std::vector<Entry>> open_rows;
};

/// Lines of "target index:value index:value ...", in a file that may end in .bz2, .gz or .xz.
/// An index is taken as the column's number, whether the file counts from 0 or from 1.
/// Errors are `InputError`s that name the file and the line.
Examples read_libsvm(const std::filesystem::path &path, Notes *notes = nullptr);

/// `columns` holds the inputs, which are numbered from 1, and then the target.
Examples examples_from_columns(const std::vector<std::vector<double>> &columns);

} // namespace rhoflow
