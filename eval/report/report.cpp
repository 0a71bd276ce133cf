#include <algorithm>

#include <maskwright/core/error.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/threads.h>
#include <maskwright/eval/report/pages.h>
#include <maskwright/eval/report/report.h>
#include <maskwright/eval/task_scoring.h>

namespace maskwright {
namespace report {

Html confusion_cards(const PairCounts& counts, const std::vector<std::string>& names,
                     const std::string& unit) {
  constexpr size_t kListed = 8;
  constexpr size_t kMostNamesSideBySide = 9;
  std::vector<std::pair<std::pair<int, int>, int64_t>> mistakes;
  std::copy_if(counts.begin(), counts.end(), std::back_inserter(mistakes),
               [](const auto& cell) { return cell.first.first != cell.first.second; });
  std::ranges::stable_sort(mistakes, std::greater(), [](const auto& cell) { return cell.second; });
  mistakes.resize(std::min(mistakes.size(), kListed));
  std::vector<std::vector<Html>> rows;
  for (const auto& [pair, count] : mistakes) {
    rows.push_back({html("{} → {}", names[pair.first], names[pair.second]), text(grouped(count))});
  }
  Html cards = card("", confusion_matrix(counts, names));
  if (!rows.empty()) cards += card("Commonest mistakes", table({"True → predicted", unit}, rows));
  return names.size() <= kMostNamesSideBySide ? grid(cards) : cards;
}

Html gallery(size_t count, const std::function<Html(size_t)>& compare) {
  std::vector<Html> figures(count);
  parallel_for(count, [&](size_t i) {
    try {
      figures[i] = compare(i);
    } catch (const InputError& error) {
      figures[i] = card("Cannot show this image", text(error.what()));
    }
  });
  Html all;
  for (const Html& figure : figures) all += figure;
  return grid(all);
}

}  // namespace report

bool is_report(std::string_view contents) {
  return contents.substr(0, 1024).find(R"(<meta name="generator" content="Maskwright report )") !=
         std::string_view::npos;
}

void write_report(const std::filesystem::path& file, const Evaluation& evaluation,
                  const Dataset& dataset, const ReportOptions& options) {
  const report::Subject subject{evaluation, dataset, report::read_history(options.metrics),
                                static_cast<size_t>(std::max(options.worst_images, 0))};
  report::Page page = task<TaskScoring>(evaluation).page(subject);
  page.title = options.title.empty() ? "Evaluation" : options.title;
  // Only the last part of the path: the page is made to be passed on.
  const std::string source = std::filesystem::path(dataset.name).filename();
  if (!source.empty()) page.subtitle += " · " + source;
  write_file(file, report::render(page));
}

}  // namespace maskwright
