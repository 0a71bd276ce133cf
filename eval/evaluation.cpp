#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/task.h>
#include <maskwright/core/text.h>
#include <maskwright/eval/evaluation.h>
#include <maskwright/eval/text_table.h>

namespace maskwright {
namespace {

std::string percent(double fraction) {
  return fraction < 0 ? "-" : fmt::format("{:.1f}", 100 * fraction);
}

TextTable overall_table(const Evaluation& evaluation) {
  const std::vector<std::string>& names = task<TaskTraits>(evaluation).figure_rows;
  const size_t columns = task<TaskTraits>(evaluation).figure_columns;
  TextTable rows{{""}};
  for (size_t i = 0; i < evaluation.figures.size(); ++i) {
    if (i < columns) rows.front().push_back(evaluation.figures[i].first);
    if (i % columns == 0) rows.push_back({names.at(i / columns)});
    rows.back().push_back(percent(evaluation.figures[i].second));
  }
  return rows;
}

TextTable class_table(const Evaluation& evaluation) {
  TextTable rows{{"class", std::string(task<TaskTraits>(evaluation).unit)}};
  for (const auto& figure : evaluation.per_class.front().figures) rows[0].push_back(figure.first);
  for (const ClassFigures& one : evaluation.per_class) {
    if (one.figures.front().second < 0) continue;
    rows.push_back({printable(one.category.name), std::to_string(one.count)});
    for (const auto& figure : one.figures) rows.back().push_back(percent(figure.second));
  }
  return rows;
}

TextTable confusion_table(const Evaluation& evaluation) {
  TextTable rows{{"truth \\ predicted"}};
  for (int truth = 0; truth < evaluation.confusion.classes; ++truth) {
    rows.front().push_back(printable(evaluation.per_class[truth].category.name));
    rows.push_back({rows.front().back()});
    for (int predicted = 0; predicted < evaluation.confusion.classes; ++predicted) {
      rows.back().push_back(std::to_string(evaluation.confusion.at(truth, predicted)));
    }
  }
  return rows;
}

/// Keyed by name; where names repeat, the later ones have their id added.
void write_per_class(JsonWriter& json, const Evaluation& evaluation) {
  std::set<std::string> keys;
  json.object(JsonLayout::kLines);
  for (const ClassFigures& one : evaluation.per_class) {
    std::string key = one.category.name;
    while (!keys.insert(key).second) key += fmt::format(" ({})", one.category.id.text);
    json.key(key).object().member("id", one.category.id);
    json.member(task<TaskTraits>(evaluation).unit, one.count);
    for (const auto& [name, value] : one.figures) json.member(name, value);
    json.end();
  }
  json.end();
}

}  // namespace

std::optional<double> Evaluation::figure(std::string_view name) const {
  const auto found = std::ranges::find(figures, name, &Figures::value_type::first);
  return found == figures.end() ? std::nullopt : std::optional(found->second);
}

std::string format_table(const Evaluation& evaluation) {
  constexpr int kWidestConfusion = 10;
  std::string text;
  if (!evaluation.per_class.empty()) text += align(class_table(evaluation)) + '\n';
  if (evaluation.confusion.classes > 0 && evaluation.confusion.classes <= kWidestConfusion) {
    text += align(confusion_table(evaluation)) + '\n';
  }
  return text + align(overall_table(evaluation));
}

void write_figures(const std::filesystem::path& file, const Evaluation& evaluation) {
  OutputGuard(evaluation.origins).check_named(file);
  std::string text;
  JsonWriter json(text, {.indent = 2});
  json.object(JsonLayout::kLines);
  for (const auto& [name, value] : evaluation.figures) json.member(name, value);
  write_per_class(json.key("per_class"), evaluation);
  if (const Confusion& confusion = evaluation.confusion; confusion.classes > 0) {
    json.key("confusion").list(JsonLayout::kLines);
    for (auto row = confusion.counts.begin(); row != confusion.counts.end();
         row += confusion.classes) {
      json.value(std::span(row, row + confusion.classes));
    }
    json.end();
  }
  json.end();
  write_file(file, text + '\n');
}

}  // namespace maskwright
