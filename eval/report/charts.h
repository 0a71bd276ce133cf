#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <maskwright/eval/report/html.h>

namespace maskwright::report {

struct Point {
  double x = 0;
  double y = 0;
};

struct Series {
  std::string name;
  std::vector<Point> points;
  bool marked = false;  // A dot on each point, which tells its value when hovered over.
};

struct ChartOptions {
  std::string x_label;
  double x_max = 0;  // Axes start at 0 and end here; 0 follows the data.
  double y_max = 0;
};

/// Leaves out the series that have no points.
[[nodiscard]] Html line_chart(const std::vector<Series>& series, const ChartOptions& options);

/// A curve in the unit square, small enough for a table's row.
[[nodiscard]] Html sparkline(const std::vector<Point>& points);

/// Counts by true and predicted class. Absent pairs are zero.
using PairCounts = std::map<std::pair<int, int>, int64_t>;

/// A heat map, shaded by each cell's share of its row. Of very many classes it shows those that are
/// confused most.
[[nodiscard]] Html confusion_matrix(const PairCounts& counts,
                                    const std::vector<std::string>& names);

}  // namespace maskwright::report
