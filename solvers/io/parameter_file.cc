#include "solvers/io/parameter_file.h"

#include "solvers/formula/nearest_name.h"
#include "solvers/formula/phrases.h"
#include "solvers/io/text.h"

#include <boost/algorithm/string/replace.hpp>
#include <nlohmann/json.hpp>

#include <format>
#include <functional>

namespace rhoflow {
namespace {

namespace fs = std::filesystem;

std::string_view section_of(const Key &key) {
  const auto slash = key.path.find('/');
  return slash == std::string_view::npos ? "" : key.path.substr(0, slash);
}

std::string_view last_part(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

/// Keys that name files end in "file".
bool names_a_file(const Key &key) {
  return key.path.ends_with(" file");
}

const Key &find_key(std::string_view typed, const std::string &place) {
  const std::string wanted = folded(joined(split_list(typed, '/'), "/"));
  std::vector<std::string> paths;
  std::vector<std::string> namesakes;
  for (const Key &key : keys::all()) {
    if (folded(key.path) == wanted)
      return key;
    paths.emplace_back(key.path);
    if (folded(last_part(key.path)) == last_part(wanted))
      namesakes.emplace_back(key.path);
  }
  const std::string advice = namesakes.size() == 1
                                 ? std::format("; did you mean '{}'?", namesakes.front())
                                 : suggestion(typed, paths);
  throw InputError(std::format("{}: unknown key '{}'{}", place, typed,
                               advice.empty() ? "; 'rhoflow parameters' lists them all" : advice));
}

/// People quote paths that have spaces.
std::string_view unquoted(std::string_view text) {
  const bool is_quoted =
      text.size() > 2 && text.front() == '"' && text.find('"', 1) == text.size() - 1;
  return is_quoted ? trimmed(text.substr(1, text.size() - 2)) : text;
}

struct Statement {
  std::size_t line;
  std::string text;
};

/// Lines without comments, joined where they end in a backslash.
std::vector<Statement> statements(std::string_view text) {
  std::vector<Statement> found;
  bool continued = false;
  std::size_t number = 0;
  for (const std::string_view line : split_lines(text)) {
    ++number;
    std::string kept;
    for (std::size_t i = 0; i < line.size() && line[i] != '#'; ++i)
      kept += line.substr(i).starts_with("\\#") ? line[++i] : line[i];
    boost::replace_all(kept, "\u00A0", " "); // Text copied from a page has no-break spaces.
    if (!continued)
      found.push_back({number, ""});
    std::string &statement = found.back().text;
    statement += trimmed(kept);
    continued = statement.ends_with('\\');
    if (continued)
      statement.pop_back();
  }
  std::erase_if(found, [](const Statement &statement) { return statement.text.empty(); });
  return found;
}

std::string wrapped_comment(std::string_view text, std::string_view indent) {
  std::string lines;
  while (!text.empty()) {
    constexpr std::size_t width = 90;
    const std::size_t length = text.size() <= width ? text.size() : text.rfind(' ', width);
    lines += std::format("{}# {}\n", indent, text.substr(0, length));
    text = trimmed(text.substr(length));
  }
  return lines;
}

std::string as_prm(unsigned kinds, bool described,
                   const std::function<std::string(const Key &)> &value_of) {
  std::string text;
  std::string_view section;
  for (const Key &key : keys::all()) {
    if ((key.kinds & kinds) == 0)
      continue;
    if (section_of(key) != section) {
      text += std::format("{}\nsubsection {}\n", section.empty() ? "" : "end\n", section_of(key));
      section = section_of(key);
    }
    const std::string_view indent = section.empty() ? "" : "  ";
    text += described ? wrapped_comment(key.description, indent) : "";
    std::string value;
    for (const char c : value_of(key))
      value += c == '#' ? "\\#" : std::string(1, c == '\n' || c == '\r' ? ' ' : c);
    text += std::format("{}set {} ={}{}\n", indent, last_part(key.path), value.empty() ? "" : " ",
                        value);
  }
  return text + "end\n";
}

/// Arrays of numbers or names are comma lists; arrays of arrays or of formulas use semicolons.
std::string json_text(const nlohmann::json &value, const Key &key) {
  if (!value.is_array())
    return value.is_string() ? value.get<std::string>() : (value.is_null() ? "" : value.dump());
  std::vector<std::string> items;
  for (const auto &item : value)
    items.push_back(json_text(item, keys::variables));
  const bool has_semicolons = &key == &keys::probes || &key == &keys::averages ||
                              &key == &keys::force || &key == &keys::diffusion;
  return joined(items, has_semicolons ? "; " : ", ");
}

} // namespace

ParameterFile::ParameterFile(const fs::path &path) : file(path) {
  if (folded(path.extension().string()) == ".json")
    read_json(path);
  else
    read_prm(path, {}, {});
}

void ParameterFile::set(std::string_view key_path, Setting setting) {
  const Key &key = find_key(key_path, setting.place);
  setting.value = std::string(unquoted(trimmed(setting.value)));
  settings[&key] = std::move(setting);
}

void ParameterFile::read_prm(const fs::path &path, std::vector<std::string> sections,
                             std::vector<fs::path> includers) {
  const std::string text = read_text_file(path);
  if (std::ranges::count(includers, fs::weakly_canonical(path)) > 0)
    throw InputError(std::format("{} includes itself", path.string()));
  includers.push_back(fs::weakly_canonical(path));

  const std::size_t n_outer_sections = sections.size();
  for (const auto &[line, statement] : statements(text)) {
    const std::string place = std::format("{}, line {}", path.string(), line);
    const std::size_t word_length = std::min(statement.find_first_of(" \t"), statement.size());
    const std::string word = folded(statement.substr(0, word_length));
    const std::string_view rest = trimmed(std::string_view(statement).substr(word_length));
    const std::size_t equals = rest.find('=');
    if (word == "set" && equals != std::string_view::npos) {
      sections.emplace_back(trimmed(rest.substr(0, equals)));
      set(joined(sections, "/"), {std::string(rest.substr(equals + 1)), place, path.parent_path()});
      sections.pop_back();
    } else if (word == "subsection" && !rest.empty())
      sections.emplace_back(rest);
    else if (word == "end" && rest.empty() && sections.size() > n_outer_sections)
      sections.pop_back();
    else if (word == "include" && !rest.empty())
      try {
        read_prm(path.parent_path() / unquoted(rest), sections, includers);
      } catch (const InputError &error) {
        throw InputError(std::format("{}: {}", place, error.what()));
      }
    else
      throw InputError(std::format("{}: cannot read '{:.60}'; a line is 'set Key = value', "
                                   "'subsection Name', the 'end' of one, or 'include FILE'",
                                   place, statement));
  }
  if (sections.size() > n_outer_sections)
    throw InputError(
        std::format("{}: subsection '{}' has no 'end'", path.string(), sections.back()));
}

void ParameterFile::read_json(const fs::path &path) {
  const std::string place = path.string();
  const auto limit_depth = [&](int depth, nlohmann::json::parse_event_t, nlohmann::json &) {
    if (depth > 8)
      throw InputError(std::format("{}: nested too deeply", place));
    return true;
  };
  nlohmann::json document;
  try {
    document = nlohmann::json::parse(read_text_file(path), limit_depth);
  } catch (const nlohmann::json::exception &error) {
    const std::string_view message = error.what();
    throw InputError(std::format("{}:{}", place, message.substr(message.find(']') + 1)));
  }
  if (!document.is_object())
    throw InputError(std::format("{}: expected an object of keys and sections", place));

  // deal.II writes a key as an object that holds its "value".
  const std::function<void(const nlohmann::json &, const std::string &)> read =
      [&](const nlohmann::json &object, const std::string &prefix) {
        for (const auto &item : object.items()) {
          const std::string name = prefix + item.key();
          const auto &value = item.value().contains("value") ? item.value()["value"] : item.value();
          if (value.is_object())
            read(value, name + "/");
          else
            set(name, {json_text(value, find_key(name, place)), place, path.parent_path()});
        }
      };
  read(document, "");
}

void ParameterFile::override_with(std::string_view assignment, std::string_view origin) {
  const std::string place = std::format("{} with {}", file.string(), origin);
  const std::size_t equals = assignment.find('=');
  if (equals == std::string_view::npos)
    throw InputError(
        std::format("{}: expected \"Section/Key=value\", found '{}'", place, assignment));
  set(assignment.substr(0, equals),
      {std::string(assignment.substr(equals + 1)), place, file.parent_path()});
}

bool ParameterFile::has(const Key &key) const {
  return text(key) != key.default_value;
}

std::string ParameterFile::text(const Key &key) const {
  const auto setting = settings.find(&key);
  const bool is_set = setting != settings.end() && !setting->second.value.empty();
  return is_set ? setting->second.value : std::string(key.default_value);
}

fs::path ParameterFile::path(const Key &key) const {
  return settings.at(&key).folder / text(key);
}

void ParameterFile::require_kind(Kinds kind) const {
  for (const Key &key : keys::all())
    if (has(key) && (key.kinds & kind) == 0)
      throw InputError(key, std::format("this key belongs to another kind of problem, not to {}",
                                        text(keys::problem)));
}

std::string ParameterFile::located(const InputError &error) const {
  if (!error.key)
    return error.what();
  const auto setting = settings.find(error.key);
  return std::format("{}: {}: {}",
                     setting == settings.end() ? file.string() : setting->second.place,
                     error.key->path, error.what());
}

std::string ParameterFile::recorded_text(const Key &key) const {
  return names_a_file(key) && has(key) ? fs::weakly_canonical(fs::absolute(path(key))).string()
                                       : text(key);
}

std::string ParameterFile::record(Kinds kind) const {
  return as_prm(kind, false, [&](const Key &key) { return recorded_text(key); });
}

std::string parameter_reference() {
  return as_prm(all_kinds, true, [](const Key &key) { return std::string(key.default_value); });
}

} // namespace rhoflow
