#include "solvers/io/report.h"

#include <boost/property_tree/detail/xml_parser_utils.hpp>

#include <format>

namespace rhoflow {
namespace {

constexpr std::string_view page_style = R"(<meta name="viewport" content="width=device-width">
<style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76em; margin: 2em auto; padding: 0 1em; color: #222 }
h1 { margin-bottom: .3em; overflow-wrap: anywhere }
h2 { margin: 1.6em 0 .4em; border-bottom: 1px solid #ddd }
a { color: #0072b2 }
nav a { margin-right: 1.2em }
.verdict { padding: .7em 1em; border-left: .4em solid #009e73; background: #e9f7f2; font-size: 1.1em }
.doubt { border-color: #d55e00 }
.doubt, tr.doubt:nth-child(n) { background: #fdebdf }
.wide { overflow-x: auto; margin-bottom: 1.2em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .15em .8em; text-align: left; vertical-align: top }
th { white-space: nowrap }
.problem td { overflow-wrap: anywhere }
tr:nth-child(even) { background: #f5f5f5 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(30em, 100%), 1fr)); gap: 1em }
figure { margin: 0; break-inside: avoid }
img { width: 100% }
figcaption, footer, .caption { color: #666; font-size: .9em }
figcaption { text-align: right }
pre { white-space: pre-wrap; overflow-wrap: anywhere }
</style>
)";

std::string escaped(const std::string &text) {
  return boost::property_tree::xml_parser::encode_char_entities(text);
}

std::string element(std::string_view tag, const std::string &text,
                    std::string_view attributes = "") {
  return std::format("<{0}{2}>{1}</{0}>", tag, escaped(text), attributes);
}

/// As an image, a figure can run no script and shares no names with the others.
std::string figure_html(const Figure &figure) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  std::string address = "data:image/svg+xml,";
  for (const unsigned char c : figure.svg)
    if (c < ' ' || c > '~' || c == '"' || c == '#' || c == '%' || c == '&')
      address += {'%', digits[c / 16], digits[c % 16]};
    else
      address += static_cast<char>(c);
  return std::format("<figure><img alt=\"{}\" src=\"{}\">{}</figure>\n", escaped(figure.title),
                     address, element("figcaption", figure.file));
}

std::string table_html(const ReportTable &table) {
  std::string html = table.title.empty() ? "" : element("h3", table.title);
  html += table.caption.empty() ? "" : element("p", table.caption, " class=\"caption\"");
  html += "<div class=\"wide\"><table>\n<tr>";
  for (const std::string &cell : table.cells.front())
    html += element("th", cell);
  for (std::size_t i = 0; i + 1 < table.cells.size(); ++i) {
    html += i < table.flagged.size() && table.flagged[i] ? "</tr>\n<tr class=\"doubt\">"
                                                         : "</tr>\n<tr>";
    const auto &row = table.cells[i + 1];
    for (std::size_t k = 0; k < row.size(); ++k)
      html += k == 0 && i < table.links.size() && !table.links[i].empty()
                  ? "<td>" +
                        element("a", row[k], std::format(" href=\"{}\"", escaped(table.links[i]))) +
                        "</td>"
                  : element("td", row[k]);
  }
  return html + "</tr>\n</table></div>\n";
}

} // namespace

std::string report_html(const Report &report) {
  std::string links;
  std::string body;
  const auto begin_section = [&](std::string_view name) {
    links += std::format("<a href=\"#{0}\">{0}</a>", name);
    body += std::format("<h2 id=\"{0}\">{0}</h2>\n", name);
  };
  begin_section("Problem");
  body += "<table class=\"problem\">\n";
  for (const auto &[label, text] : report.description)
    body += "<tr>" + element("th", label) + element("td", text) + "</tr>\n";
  body += "</table>\n";
  if (!report.figures.empty()) {
    begin_section("Plots");
    body += "<div class=\"plots\">\n";
    for (const Figure &figure : report.figures)
      body += figure_html(figure);
    body += "</div>\n";
  }
  begin_section("Results");
  for (const ReportTable &table : report.tables)
    body += table_html(table);
  begin_section("Method");
  for (const std::string &note : report.notes)
    body += element("p", note) + '\n';
  return std::format(
      "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n{}\n{}{}\n<nav>{}</nav>\n{}\n{}"
      "<details><summary>Parameters</summary>{}</details>\n<footer>{}</footer>\n</html>\n",
      element("title", report.title), page_style, element("h1", report.title), links,
      element("p", report.verdict.line,
              report.verdict.trusted ? " class=\"verdict\"" : " class=\"verdict doubt\""),
      body, element("pre", report.parameters), element("p", report.version));
}

} // namespace rhoflow
