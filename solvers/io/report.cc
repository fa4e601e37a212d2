#include "solvers/io/report.h"

#include <boost/property_tree/detail/xml_parser_utils.hpp>
#include <fmt/core.h>

namespace rhoflow {
namespace {

constexpr std::string_view style = R"(<meta name="viewport" content="width=device-width">
<style>
body { font-family: sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em; color: #222 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .2em .8em; text-align: left; vertical-align: top; overflow-wrap: anywhere }
th { white-space: nowrap }
tr:nth-child(even) { background: #f4f4f4 }
img { width: 34em; max-width: 100% }
</style>
)";

std::string escaped(const std::string &text) {
  return boost::property_tree::xml_parser::encode_char_entities(text);
}

std::string element(std::string_view tag, const std::string &text) {
  return fmt::format("<{0}>{1}</{0}>", tag, escaped(text));
}

/// As an image, a figure can run no script and shares no names with the others.
std::string image(const Figure &figure) {
  std::string address = "data:image/svg+xml,";
  for (const unsigned char c : figure.svg)
    if (c < ' ' || c > '~' || std::string_view("\"#%&").find(c) != std::string_view::npos)
      address += fmt::format("%{:02X}", c);
    else
      address += static_cast<char>(c);
  return fmt::format("<img alt=\"{}\" src=\"{}\">\n", escaped(figure.title), address);
}

} // namespace

std::string report_html(const std::string &title, const Description &description,
                        const std::string &verdict, const std::vector<Comparison> &rows,
                        const std::vector<Figure> &figures) {
  std::string page = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n{}\n{}{}{}\n<table>\n",
      element("title", title), style, element("h1", title), element("p", verdict));
  for (const auto &[label, text] : description)
    page += "<tr>" + element("th", label) + element("td", text) + "</tr>\n";
  page += figures.empty() ? "</table>\n" : "</table>\n<h2>Plots</h2>\n";
  for (const Figure &figure : figures)
    page += image(figure);
  page += "<h2>Results</h2>\n<table>\n";
  std::string_view tag = "th";
  for (const auto &row : readable_cells(rows)) {
    page += "<tr>";
    for (const std::string &cell : row)
      page += element(tag, cell);
    page += "</tr>\n";
    tag = "td";
  }
  return page + "</table>\n</html>\n";
}

} // namespace rhoflow
