#include "solvers/io/report.h"

#include <boost/property_tree/detail/xml_parser_utils.hpp>
#include <fmt/core.h>

namespace rhoflow {
namespace {

std::string element(std::string_view tag, const std::string &text) {
  return fmt::format("<{0}>{1}</{0}>", tag,
                     boost::property_tree::xml_parser::encode_char_entities(text));
}

} // namespace

std::string report_html(const std::string &title, const Description &description,
                        const std::string &verdict, const std::vector<Comparison> &rows) {
  std::string page = "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n" +
                     element("title", title) +
                     "\n<style>body{font-family:sans-serif;max-width:60em;margin:2em auto}"
                     "td,th{padding:.15em .8em;text-align:left}</style>\n" +
                     element("h1", title) + element("p", verdict) + "\n<table>\n";
  for (const auto &[label, text] : description)
    page += "<tr>" + element("th", label) + element("td", text) + "</tr>\n";
  page += "</table>\n<h2>Results</h2>\n<table>\n";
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
