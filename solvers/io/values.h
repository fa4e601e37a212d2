#pragma once

#include "solvers/formula/parser.h"
#include "solvers/io/parameter_file.h"
#include "solvers/problem/common.h"

namespace rhoflow {

using Names = std::vector<std::string>;

/// Reads the keys of a parameter file as typed values. Each failure is an `InputError` on the key.
/// Reading a key that has no value is such a failure, unless a list is asked for.
class Values {
public:
  explicit Values(const ParameterFile &file);

  bool has(const Key &key) const { return file.has(key); }
  std::string text(const Key &key) const;
  std::filesystem::path path(const Key &key) const;

  /// Any number may be a constant formula such as 2*pi.
  double number(const Key &key) const;
  double positive_number(const Key &key) const;
  std::uint64_t whole_number(const Key &key, std::uint64_t least, std::uint64_t most) const;
  bool flag(const Key &key) const;
  /// The position of the value among `options`.
  std::size_t choice(const Key &key, const Names &options) const;

  /// Lists of the above, between commas.
  std::vector<double> positive_numbers(const Key &key) const;
  std::vector<std::uint64_t> whole_numbers(const Key &key, std::uint64_t least,
                                           std::uint64_t most) const;
  std::vector<std::size_t> choices(const Key &key, const Names &options) const;

  /// Exactly `size` numbers, which may be infinite.
  Point point(const Key &key, std::size_t size) const;
  /// Distinct names that no constant has.
  Names names(const Key &key) const;
  Formula formula(const Key &key, const Names &variables) const;
  std::vector<Formula> formulas(const Key &key, const Names &variables, char separator = ';') const;

  /// Between two corners; a corner that is left out is infinite.
  Box box(const Key &lower, const Key &upper, const Names &variables) const;
  /// For each variable, whether the key lists it.
  std::vector<bool> subset(const Key &key, const Names &variables) const;
  /// Refuses `key` if it has a value.
  void forbid(const Key &key, const std::string &reason) const;

  std::vector<double> output_times() const;
  Tolerance tolerance(double default_value) const;
  /// An average may not be named like one of `reserved`; a final underscore reserves a prefix.
  Observables observables(const Names &variables, std::size_t probe_size,
                          const Names &reserved) const;
  Discretization discretization(unsigned dimension, unsigned max_degree) const;
  ParticleSettings particles() const;

private:
  Formula parse(const Key &key, std::string_view text, const Names &variables) const;
  double to_number(const Key &key, std::string_view text) const;
  std::uint64_t to_whole(const Key &key, std::string_view text, std::uint64_t least,
                         std::uint64_t most) const;
  Point to_point(const Key &key, std::string_view text, std::size_t size) const;

  const ParameterFile &file;
  Constants constants;
};

} // namespace rhoflow
