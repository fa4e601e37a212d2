#pragma once

#include "solvers/io/plots.h"
#include "solvers/io/result_tables.h"

namespace rhoflow {

/// The problem as understood: labelled lines.
using Description = std::vector<std::pair<std::string, std::string>>;

/// One self-contained page. All text is escaped.
std::string report_html(const std::string &title, const Description &description,
                        const std::string &verdict, const std::vector<Comparison> &rows,
                        const std::vector<Figure> &figures);

} // namespace rhoflow
