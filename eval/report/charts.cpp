#include <algorithm>
#include <cctype>
#include <cmath>

#include <maskwright/core/shortened.h>
#include <maskwright/core/text.h>
#include <maskwright/eval/report/charts.h>

namespace maskwright::report {
namespace {

constexpr int kHues = 7;

struct Axis {
  double end = 1;
  double from = 0;  // Where 0 and `end` are drawn.
  double to = 1;

  [[nodiscard]] double place(double value) const {
    return from + (to - from) * std::clamp(value / end, 0.0, 1.0);
  }
};

// 1, 2 or 5 times a power of ten, so that there are at most five intervals.
double tick_step(double end) {
  const double power = std::pow(10, std::floor(std::log10(end / 5)));
  for (const double factor : {1, 2, 5}) {
    if (5.001 * factor * power >= end) return factor * power;
  }
  return 10 * power;
}

std::vector<double> ticks(double end) {
  const double step = tick_step(end);
  std::vector<double> values;
  for (int i = 0; i * step <= end * 1.001; ++i) values.push_back(i * step);
  return values;
}

std::string tick_label(double value) {
  if (value >= 1e9) return fmt::format("{:g}", value);
  if (value >= 1e6) return fmt::format("{:g}M", value / 1e6);
  return value >= 1e4 ? fmt::format("{:g}k", value / 1e3) : fmt::format("{:g}", value);
}

// No less than a label takes in the page's 11 pixel text, whichever font the browser has for it.
int room_for(std::string_view label) {
  int width = 0;
  for (const unsigned char c : label) {
    if (c >= 0xC0) {
      width += c >= 0xE0 ? 15 : 12;  // The first byte of a character.
    } else if (c < 0x80) {
      const bool wide = std::string_view("MWmw@%").find(static_cast<char>(c)) != std::string::npos;
      width += wide ? 12 : std::isdigit(c) != 0 || std::islower(c) != 0 || c == ' ' ? 7 : 10;
    }
  }
  return width;
}

int room_for_ticks(double end) {
  int widest = 0;
  for (const double value : ticks(end)) widest = std::max(widest, room_for(tick_label(value)));
  return widest;
}

double largest(const std::vector<Series>& series, double Point::*coordinate) {
  double most = 0;
  for (const Series& line : series) {
    for (const Point& point : line.points) most = std::max(most, point.*coordinate);
  }
  return most > 1e-12 ? std::min(most, 1e30) : 1;
}

std::string coordinates(const std::vector<Point>& points, const Axis& x, const Axis& y) {
  std::string list;
  for (const Point& p : points) list += fmt::format("{:.1f},{:.1f} ", x.place(p.x), y.place(p.y));
  return list;
}

Html draw_axes(const Axis& x, const Axis& y, const std::string& x_label) {
  Html drawn;
  for (const double value : ticks(y.end)) {
    drawn += html(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)"
                  R"(<text x="{0}" y="{2:.1f}" dx="-6" dy="4" text-anchor="end">{3}</text>)",
                  x.from, x.to, y.place(value), tick_label(value));
  }
  for (const double value : ticks(x.end)) {
    drawn += html(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x.place(value),
                  y.from + 16, tick_label(value));
  }
  return drawn + html(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", (x.from + x.to) / 2,
                      y.from + 32, x_label);
}

Html draw_series(const Series& line, const Axis& x, const Axis& y) {
  Html drawn = html(R"(<polyline points="{}"/>)", coordinates(line.points, x, y));
  if (!line.marked && line.points.size() > 1) return drawn;
  for (const Point& p : line.points) {
    drawn +=
        html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.6"><title>{} {:.4g} at {:g}</title></circle>)",
             x.place(p.x), y.place(p.y), line.name, p.y, p.x);
  }
  return drawn;
}

// The classes that occur at all, in their order.
std::vector<int> classes_to_show(const PairCounts& counts) {
  constexpr size_t kMostClasses = 100;
  std::map<int, int64_t> mistakes;
  for (const auto& [pair, count] : counts) {
    for (const int label : {pair.first, pair.second}) {
      mistakes[label] += pair.first == pair.second ? 0 : count;
    }
  }
  std::vector<int> shown;
  for (const auto& entry : mistakes) shown.push_back(entry.first);
  std::stable_sort(shown.begin(), shown.end(),
                   [&](int a, int b) { return mistakes[a] > mistakes[b]; });
  shown.resize(std::min(shown.size(), kMostClasses));
  std::sort(shown.begin(), shown.end());
  return shown;
}

std::string brief(int64_t count) {
  const auto value = static_cast<double>(count);
  if (count < 10'000) return grouped(count);
  if (count < 999'500) return fmt::format("{:.0f}k", value / 1e3);
  return value < 1e9 ? fmt::format("{:.1f}M", value / 1e6) : fmt::format("{:.1f}G", value / 1e9);
}

}  // namespace

Html line_chart(const std::vector<Series>& series, const ChartOptions& options) {
  const double top = options.y_max > 0 ? options.y_max : largest(series, &Point::y);
  const Axis y{std::ceil(top / tick_step(top) - 1e-9) * tick_step(top), 200, 12};
  const double right = options.x_max > 0 ? options.x_max : largest(series, &Point::x);
  const Axis x{right, 8.0 + room_for_ticks(y.end), 376 - room_for_ticks(right) / 2.0};
  Html legend;
  Html drawn = draw_axes(x, y, options.x_label);
  int hue = 0;
  for (const Series& line : series) {
    if (line.points.empty()) continue;
    legend += html(R"(<span><i class="c{}"></i>{}</span>)", hue % kHues, line.name);
    drawn += html(R"(<g class="c{}">{}</g>)", hue++ % kHues, draw_series(line, x, y));
  }
  return html(
      R"(<svg class="chart" role="img" aria-label="Curves over {}" viewBox="0 0 380 238">{})"
      R"(</svg><div class="legend">{}</div>)",
      options.x_label, drawn, legend);
}

Html sparkline(const std::vector<Point>& points) {
  if (points.empty()) return {};
  const Axis x{1, 0, 71};
  const Axis y{1, 29, 1};
  return html(
      R"(<svg class="spark c0" width="72" height="30"><polygon points="0,30 {0}{1:.1f},30"/>)"
      R"(<polyline points="{0}"/></svg>)",
      coordinates(points, x, y), x.place(points.back().x));
}

Html confusion_matrix(const PairCounts& counts, const std::vector<std::string>& names) {
  constexpr size_t kLabelCharacters = 40;
  constexpr int kEdge = 16;  // Labels reach past the last row and column.
  const std::vector<int> shown = classes_to_show(counts);
  const int count = static_cast<int>(shown.size());
  const int cell = std::clamp(960 / std::max(count, 1), 15, 48);
  std::map<int, int> place;
  int longest = 0;
  for (int i = 0; i < count; ++i) {
    place[shown[i]] = i * cell;
    longest = std::max(longest, room_for(shortened(to_utf8(names[shown[i]]), kLabelCharacters)));
  }
  const int margin = 36 + longest;
  const int side = count * cell;

  Html drawn =
      html(R"svg(<text x="{0}" y="{1}" text-anchor="middle" font-weight="600">Predicted</text>)svg"
           R"svg(<text transform="rotate(-90)" x="-{0}" y="{1}" text-anchor="middle" )svg"
           R"svg(font-weight="600">True</text>)svg",
           side / 2, 18 - margin);
  for (int i = 0; i <= count; ++i)
    drawn += html(R"(<path d="M0 {0}H{1}M{0} 0V{1}"/>)", i * cell, side);
  for (const auto& [label, at] : place) {
    drawn += html(R"svg(<text x="-6" y="{0}" text-anchor="end">{1}</text>)svg"
                  R"svg(<text transform="rotate(-90)" x="6" y="{0}">{1}</text>)svg",
                  at + cell / 2 + 4, shortened(to_utf8(names[label]), kLabelCharacters));
  }
  std::map<int, double> row_totals;
  for (const auto& [pair, number] : counts) row_totals[pair.first] += static_cast<double>(number);
  for (const auto& [pair, number] : counts) {
    const auto [truth, predicted] = pair;
    if (!place.contains(truth) || !place.contains(predicted)) continue;
    const double share = static_cast<double>(number) / row_totals[truth];
    drawn +=
        html(R"(<rect class="c{0}" x="{1}" y="{2}" width="{3}" height="{3}" opacity="{4:.2f}">)"
             "<title>{5} → {6}: {7} ({8}%)</title></rect>",
             truth == predicted ? 0 : 1, place[predicted], place[truth], cell,
             0.08 + 0.55 * std::sqrt(share), names[truth], names[predicted], grouped(number),
             points(share));
    if (cell < 36) continue;
    drawn += html(R"(<text class="count" x="{}" y="{}" text-anchor="middle">{}</text>)",
                  place[predicted] + cell / 2, place[truth] + cell / 2 + 4, brief(number));
  }
  // It shrinks with the page only as far as it stays legible, and scrolls from there on.
  const int size = margin + side + kEdge;
  return html(R"(<div class="scroll"><svg class="matrix" role="img" aria-label="Confusion matrix" )"
              R"(style="min-width:{0}px" width="{1}" viewBox="-{2} -{2} {1} {1}">{3}</svg></div>)",
              size * 3 / 4, size, margin, drawn);
}

}  // namespace maskwright::report
