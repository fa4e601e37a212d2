#include "solvers/io/msh_sections.h"

#include "solvers/io/text.h"
#include "solvers/problem/input_error.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <format>

namespace rhoflow {
namespace {

/// Reads the numbers of one section in turn. Binary ones have the types of Gmsh's manual.
class MshNumbers {
public:
  enum class Encoding { text, native, swapped };

  MshNumbers(std::string_view section, std::string_view body, Encoding encoding = Encoding::text)
      : section(section), rest(body), encoding(encoding) {}

  template <class Number>
  Number next() {
    if (encoding == Encoding::text) {
      const auto number = parsed<Number>(next_word());
      if (!number)
        throw damage();
      return *number;
    }
    std::array<char, sizeof(Number)> bytes;
    if (rest.size() < bytes.size())
      throw damage();
    rest.remove_prefix(rest.copy(bytes.data(), bytes.size()));
    if (encoding == Encoding::swapped)
      std::ranges::reverse(bytes);
    return std::bit_cast<Number>(bytes);
  }

  /// Passes over `word` if it comes next.
  bool skip(std::string_view word) {
    return trimmed(rest).starts_with(word) && !next_word().empty();
  }

private:
  std::string_view next_word() {
    rest = trimmed(rest);
    const std::string_view word = rest.substr(0, rest.find_first_of(" \t\r\n"));
    rest.remove_prefix(word.size());
    return word;
  }
  InputError damage() const {
    return InputError(std::format("its section ${} is damaged or cut short", section));
  }

  std::string_view section;
  std::string_view rest;
  Encoding encoding;
};

void read_links(MshNumbers numbers, double version, std::vector<PeriodicLink> &links) {
  constexpr std::uint64_t affine_size = 16;
  for (auto n_links = numbers.next<std::uint64_t>(); n_links > 0; --n_links) {
    PeriodicLink link{numbers.next<std::int32_t>(), numbers.next<std::int32_t>(),
                      numbers.next<std::int32_t>()};
    for (std::uint64_t n = version > 4 ? numbers.next<std::uint64_t>()
                                       : (numbers.skip("Affine") ? affine_size : 0);
         n > 0; --n)
      link.affine_map.push_back(numbers.next<double>());
    for (auto n_nodes = numbers.next<std::uint64_t>(); n_nodes > 0; --n_nodes) {
      const auto node = numbers.next<std::uint64_t>();
      link.twins.emplace_back(node, numbers.next<std::uint64_t>());
    }
    links.push_back(std::move(link));
  }
}

/// In format 2.2, an element's tags are its group, its entity, a count of partitions, and those;
/// the first is its own. Gmsh's library shows only one of the first two, and drops cells unless
/// the partitions are numbered without gaps.
void read_element_tags(std::string_view elements, MshNumbers::Encoding encoding,
                       MshSections &sections) {
  // By the type of the element, up to second order. Higher orders are refused anyway.
  constexpr std::array n_nodes{0, 2, 3, 4, 4, 8, 6, 5, 3, 6, 9, 10, 27, 18, 14, 1, 8, 20, 15, 13};
  constexpr std::array dims{0, 1, 2, 2, 3, 3, 3, 3, 1, 2, 2, 3, 3, 3, 3, 0, 2, 3, 3, 3};
  constexpr int entity_tag = 1;
  constexpr int partition_tag = 3;
  const bool is_text = encoding == MshNumbers::Encoding::text;
  std::int64_t n_left = MshNumbers("Elements", take_line(elements)).next<std::int32_t>();
  MshNumbers numbers("Elements", elements, encoding);
  const auto next = [&] { return numbers.next<std::int32_t>(); };
  while (n_left > 0) {
    // A line of text starts with the element's number. Binary elements come in runs of one type.
    if (is_text)
      next();
    const int type = next();
    const int run = is_text ? 1 : next();
    const int n_tags = next();
    if (type < 1 || type >= std::ssize(n_nodes) || run < 1)
      return;
    for (int element = 0; element < run; ++element, --n_left) {
      if (!is_text)
        next();
      int entity = 0;
      for (int k = 0; k < n_tags; ++k)
        if (const int tag = next(); k == entity_tag)
          entity = tag;
        else if (k == partition_tag && tag > 0)
          sections.partitions.insert(tag);
      const auto link = std::ranges::find_if(sections.links, [&](const PeriodicLink &one) {
        return one.dim == dims[type] && one.entity == entity;
      });
      for (int k = 0; k < n_nodes[type]; ++k)
        if (const int node = next(); link != sections.links.end())
          link->nodes.push_back(node);
    }
  }
}

struct SectionPlace {
  std::size_t start; ///< Of its first line.
  std::size_t end;   ///< Of its last line.
  std::string_view body;
};

std::optional<SectionPlace> find_section(std::string_view text, std::string_view name,
                                         std::size_t from = 0) {
  const std::string opening = std::format("\n${}\n", name);
  const std::string closing = std::format("\n$End{}", name);
  const std::size_t start = text.find(opening, from);
  if (start == std::string_view::npos)
    return std::nullopt;
  const std::size_t first = start + opening.size();
  const std::size_t last = text.find(closing, first);
  if (last == std::string_view::npos)
    throw InputError(std::format("the file ends before its section ${} does", name));
  return SectionPlace{start, last + closing.size(), text.substr(first, last - first)};
}

} // namespace

MshSections read_msh_sections(std::string_view bytes) {
  bytes = trimmed(without_byte_order_mark(bytes));
  constexpr std::string_view comment_end = "$EndComments";
  while (bytes.starts_with("$Comments") && bytes.contains(comment_end))
    bytes = trimmed(bytes.substr(bytes.find(comment_end) + comment_end.size()));
  // Gmsh would run any other text as a script.
  std::string_view rest = bytes;
  if (trimmed(take_line(rest)) != "$MeshFormat")
    throw InputError("this is not a Gmsh mesh, which starts with $MeshFormat");
  if (!bytes.contains("$EndElements"))
    throw InputError("the file ends before its elements do");

  MshNumbers format("MeshFormat", take_line(rest));
  MshSections sections{format.next<double>()};
  auto encoding = MshNumbers::Encoding::text;
  std::string text;
  if (format.next<int>() == 0)
    while (!bytes.empty())
      text.append(trimmed(take_line(bytes))).push_back('\n');
  else {
    text = std::string(bytes) + '\n';
    encoding = MshNumbers::Encoding::native;
    if (MshNumbers("MeshFormat", rest, encoding).next<std::int32_t>() != 1)
      encoding = MshNumbers::Encoding::swapped;
  }
  if (sections.version < 2 || sections.version >= 5 || std::floor(sections.version) == 3 ||
      (sections.version == 4 && encoding != MshNumbers::Encoding::text &&
       text.contains("\n$Periodic\n")))
    throw InputError(
        std::format("it has format {:g}; save it in format 4.1 or 2.2", sections.version));
  if (const auto place = find_section(text, "PartitionedEntities"))
    sections.n_partitions =
        MshNumbers("PartitionedEntities", place->body, encoding).next<std::uint64_t>();
  // In format 2, only the nodes and elements are ever binary.
  const auto link_encoding = sections.version < 3 ? MshNumbers::Encoding::text : encoding;
  std::size_t done = 0;
  while (const auto place = find_section(text, "Periodic", done)) {
    read_links({"Periodic", place->body, link_encoding}, sections.version, sections.links);
    sections.mesh.append(text, done, place->start - done);
    done = place->end;
  }
  sections.mesh.append(text, done);
  if (const auto place = find_section(text, "Elements"); place && sections.version == 2.2)
    read_element_tags(place->body, encoding, sections);
  return sections;
}

} // namespace rhoflow
