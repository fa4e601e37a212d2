// A checkpoint is a gzip stream, for the sake of its checksum, around a cereal archive.

#include "solvers/io/checkpoint_file.h"

#include "solvers/io/file_writing.h"
#include "solvers/numerics/archive.h"
#include "solvers/problem/input_error.h"

#include <boost/iostreams/copy.hpp>
#include <boost/iostreams/filter/gzip.hpp>
#include <boost/iostreams/filtering_stream.hpp>

#include <format>
#include <fstream>

namespace rhoflow {

namespace streams = boost::iostreams;

void write_checkpoint(const std::filesystem::path &path, const Checkpoint &checkpoint) {
  constexpr std::streamsize buffer_size = 1 << 18;
  std::ofstream file(path, std::ios::binary);
  {
    streams::filtering_ostream stream;
    stream.push(streams::gzip_compressor(streams::gzip::no_compression, buffer_size), buffer_size);
    stream.push(file, buffer_size);
    try {
      cereal::PortableBinaryOutputArchive archive(stream);
      archive(checkpoint_format, checkpoint.problem, std::uint64_t{checkpoint.entries.size()});
      for (const auto &[key, entry] : checkpoint.entries)
        archive(key, entry->step, entry->bytes);
      stream.reset();
    } catch (const std::runtime_error &) {
      file.setstate(std::ios::badbit);
    }
  }
  file.close();
  if (!file)
    throw write_error(path, errno);
  sync_to_disk(path);
}

std::optional<Checkpoint> read_checkpoint(const std::filesystem::path &path) {
  std::uint32_t format = 0;
  try {
    std::ifstream file(path, std::ios::binary);
    streams::filtering_istreambuf source;
    source.push(streams::gzip_decompressor());
    source.push(file);
    std::stringstream content;
    streams::copy(source, content);

    cereal::PortableBinaryInputArchive archive(content);
    archive(format);
    if (format <= checkpoint_format) {
      Checkpoint checkpoint;
      std::uint64_t n_entries = 0;
      archive(checkpoint.problem, n_entries);
      while (n_entries-- > 0) {
        std::string key;
        Journal::Entry entry{};
        archive(key, entry.step, entry.bytes);
        checkpoint.entries[key] = std::make_shared<const Journal::Entry>(std::move(entry));
      }
      return checkpoint;
    }
  } catch (const std::runtime_error &) {
    return std::nullopt;
  }
  throw InputError(std::format("{} has format {}, and this rhoflow reads up to {}; resume with the "
                               "release that wrote it, or a later one",
                               path.string(), format, checkpoint_format));
}

} // namespace rhoflow
