// After the heading, a line is "FINGERPRINT NAME" for a file, or "NAME/" for an inner run. Release
// 0.1.0 wrote neither the heading nor the fingerprints.

#include "solvers/io/manifest.h"

#include "solvers/io/text.h"

#include <boost/container_hash/hash.hpp>

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <format>
#include <fstream>

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view manifest_heading = "rhoflow files, format 2";

struct FileTimes {
  explicit FileTimes(const fs::path &path) {
    struct stat status{};
    lstat(path.c_str(), &status);
    written = std::chrono::seconds(status.st_mtim.tv_sec) +
              std::chrono::nanoseconds(status.st_mtim.tv_nsec);
    changed = std::chrono::seconds(status.st_ctim.tv_sec) +
              std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  }

  std::chrono::nanoseconds written;
  std::chrono::nanoseconds changed; ///< Also by a rename, and by a copy that keeps `written`.
};

/// Release 0.1.0 wrote each file, then the manifest, and then renamed them all at once. An edit
/// breaks that order, and so does a plain copy, after which no file can be vouched for.
bool has_original_times(const fs::path &path, const FileTimes &manifest) {
  constexpr std::chrono::seconds longest_renaming(2);
  const FileTimes file(path);
  // Only these two come so late that the clock may not tick before they are renamed.
  const bool is_last = path.filename() == "log.txt" || path.filename() == "report.html";
  return file.written <= manifest.written && manifest.written <= file.changed &&
         file.changed <= manifest.changed + longest_renaming &&
         (is_last || file.written < file.changed);
}

bool lies_inside(const fs::path &name) {
  return name.is_relative() && name.has_filename() &&
         std::ranges::none_of(name,
                              [](const fs::path &part) { return part == "." || part == ".."; });
}

} // namespace

std::string fingerprint_of(const fs::path &path) {
  if (!fs::is_regular_file(fs::symlink_status(path)))
    return "";
  std::ifstream file(path, std::ios::binary);
  // Were the hash to change with the standard library, files would only be kept needlessly.
  std::size_t hash = 0;
  for (std::string piece(1 << 16, '\0'); file.read(piece.data(), piece.size()).gcount() > 0;)
    boost::hash_combine(
        hash, std::hash<std::string_view>()(std::string_view(piece.data(), file.gcount())));
  return file.eof() ? std::format("{}:{:x}", fs::file_size(path), hash) : "";
}

Manifest Manifest::read(const fs::path &folder, const fs::path &name) {
  Manifest manifest;
  if (!fs::is_regular_file(folder / name))
    return manifest;
  const FileTimes times(folder / name);
  const std::string listing = read_file(folder / name);
  const bool has_fingerprints = listing.starts_with(manifest_heading);
  for (const std::string_view line : split_lines(listing)) {
    const bool is_run = line.ends_with('/');
    const std::string entry(is_run ? line.substr(0, line.size() - 1)
                                   : line.substr(has_fingerprints ? line.find(' ') + 1 : 0));
    if (line == manifest_heading || !lies_inside(entry))
      continue;
    if (is_run)
      manifest.inner_runs.insert(entry);
    else if (has_fingerprints)
      manifest.fingerprints[entry] = line.substr(0, line.find(' '));
    else
      manifest.fingerprints[entry] =
          has_original_times(folder / entry, times) ? fingerprint_of(folder / entry) : "";
  }
  return manifest;
}

std::string Manifest::text() const {
  std::string listing = std::format("{}\n", manifest_heading);
  for (const auto &[name, fingerprint] : fingerprints)
    listing += std::format("{} {}\n", fingerprint, name);
  for (const std::string &name : inner_runs)
    listing += name + "/\n";
  return listing;
}

bool Manifest::is_as_written(const fs::path &folder, const std::string &name) const {
  const auto entry = fingerprints.find(name);
  return entry != fingerprints.end() && !entry->second.empty() &&
         entry->second == fingerprint_of(folder / name);
}

} // namespace rhoflow
