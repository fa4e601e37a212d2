#pragma once

// Values as bytes, for checkpoints and for messages between ranks. A type takes part through a
// member template `serialize(archive)`.

#include <cereal/archives/portable_binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>

#include <span>
#include <sstream>

namespace cereal {

/// Eigen's dense types, without its headers.
template <class Matrix>
concept DenseMatrix = requires(Matrix matrix) { matrix.conservativeResize(1, 1); };

template <class Archive, DenseMatrix Matrix>
void serialize(Archive &archive, Matrix &matrix) {
  std::int64_t n_rows = matrix.rows();
  std::int64_t n_columns = matrix.cols();
  archive(n_rows, n_columns);
  matrix.resize(n_rows, n_columns);
  archive(binary_data(matrix.data(), matrix.size() * sizeof(double)));
}

/// A span is read back into the place that it already names.
template <class Archive, class Item>
void serialize(Archive &archive, std::span<Item> &items) {
  for (Item &item : items)
    archive(item);
}

} // namespace cereal

namespace rhoflow {

template <class... Values>
std::string packed(const Values &...values) {
  std::ostringstream stream;
  cereal::PortableBinaryOutputArchive{stream}(values...);
  return std::move(stream).str();
}

template <class... Values>
void unpack(std::string bytes, Values &...values) {
  std::istringstream stream(std::move(bytes));
  cereal::PortableBinaryInputArchive{stream}(values...);
}

} // namespace rhoflow
