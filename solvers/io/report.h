#pragma once

#include "solvers/io/plots.h"
#include "solvers/io/text_table.h"

namespace rhoflow {

/// The problem as understood: labelled lines.
using Description = std::vector<std::pair<std::string, std::string>>;

struct Verdict {
  bool trusted = true;
  std::string line;
};

struct ReportTable {
  std::string title; ///< Empty if it continues the table before.
  std::string caption;
  TextTable cells;
  std::vector<bool> flagged = {};      ///< For the rows after the header: whether to stand out.
  std::vector<std::string> links = {}; ///< Likewise: where the first cell leads, if anywhere.
};

struct Report {
  std::string title;
  Verdict verdict;
  Description description;
  std::vector<ReportTable> tables = {};
  std::vector<Figure> figures = {};
  std::vector<std::string> notes = {}; ///< How the results were found.
  std::string parameters = {};
  std::string version = {};
};

/// One self-contained page. All text is escaped.
std::string report_html(const Report &report);

} // namespace rhoflow
