#pragma once

#include "solvers/problem/input_error.h"

#include <filesystem>
#include <map>

namespace rhoflow {

/// The keys that were set, as text, and where each was set.
class ParameterFile {
public:
  /// With no key set.
  ParameterFile() : file("problem") {}
  /// Reads deal.II's .prm syntax or, from a .json file, the same keys as nested objects.
  explicit ParameterFile(const std::filesystem::path &path);

  /// Applies "Section/Key=value". A path in it is relative to the parameter file.
  /// Messages give `origin` as the place where it was set.
  void override_with(std::string_view assignment, std::string_view origin = "--set");

  /// Whether the key has a value that is not its default.
  bool has(const Key &key) const;
  /// The key's value, or its default.
  std::string text(const Key &key) const;
  /// The key's value as a path, relative to the file that set it.
  std::filesystem::path path(const Key &key) const;

  /// Refuses keys that belong to other kinds of problem.
  void require_kind(Kinds kind) const;
  /// The error's message, after the file, the line and the key that it concerns.
  std::string located(const InputError &error) const;
  /// Like `text`, but a path is made absolute.
  std::string recorded_text(const Key &key) const;
  /// All keys of this kind in .prm syntax: enough to repeat the run.
  std::string record(Kinds kind) const;

  const std::filesystem::path &source() const { return file; }

private:
  struct Setting {
    std::string value;
    std::string place; ///< For messages.
    std::filesystem::path folder;
  };

  void set(std::string_view key_path, Setting setting);
  void read_prm(const std::filesystem::path &path, std::vector<std::string> sections,
                std::vector<std::filesystem::path> includers);
  void read_json(const std::filesystem::path &path);

  std::filesystem::path file;
  std::map<const Key *, Setting> settings;
};

/// Every key with its default and description, in .prm syntax.
std::string parameter_reference();

} // namespace rhoflow
