#include <algorithm>

#include <maskwright/core/text.h>
#include <maskwright/data/check/summary.h>
#include <maskwright/data/task_data.h>

namespace maskwright {
namespace {

std::string describe_set(std::string_view role, const CheckedSet& set) {
  const Dataset& dataset = set.dataset;
  std::string text = fmt::format("{}: {} usable images", role, dataset.images.size());
  if (!dataset.objects.empty()) {
    const auto crowds = std::ranges::count(dataset.objects, true, &Object::crowd);
    text += fmt::format(" ({} without objects), {} objects, {} crowd regions",
                        std::ranges::count(dataset.images, 0U, &ImageRecord::object_count),
                        std::ssize(dataset.objects) - crowds, crowds);
  }
  text += set.faults.empty() ? "\n  no faults\n" : "\n";
  for (const FaultGroup& group : set.faults) {
    text += fmt::format("  {}: {} ({})\n", group.is_error ? "error" : "warning", group.cause,
                        group.count);
    for (const std::string& example : group.examples)
      text += fmt::format("    {}\n", printable(example));
    const int64_t others = group.count - std::ssize(group.examples);
    if (others > 0) text += fmt::format("    and {} more\n", others);
  }
  return text + "\n";
}

int64_t total_amount(const CheckedSet& set) {
  int64_t total = 0;
  for (const ClassCount& count : set.counts) total += count.amount;
  return std::max<int64_t>(total, 1);
}

}  // namespace

std::string describe_faults(const DataCheck& check) {
  return describe_set("train", check.train) + (check.val ? describe_set("val", *check.val) : "");
}

std::string describe_classes(const Spec& spec, const DataCheck& check) {
  const Classes& classes = check.train.dataset.classes;
  if (classes.empty()) return {};
  struct Column {
    std::string_view role;
    const CheckedSet* set;
    int64_t total;
  };
  std::vector<Column> columns{{"train", &check.train, total_amount(check.train)}};
  if (check.val) columns.push_back({"val", &*check.val, total_amount(*check.val)});

  size_t width = 5;
  for (const Category& category : classes) width = std::max(width, category.name.size());
  width = std::min<size_t>(width, 40);

  std::string text = fmt::format("{:{}} {:>6}", "class", width, "id");
  for (const Column& column : columns) {
    text += fmt::format(" {:>15} {:>8}",
                        fmt::format("{} {}", column.role, task<TaskTraits>(spec).unit), "images");
  }
  for (size_t k = 0; k < classes.size(); ++k) {
    text += fmt::format("\n{:{}} {:>6}", printable(classes[k].name), width,
                        printable(classes[k].id.text));
    for (const Column& column : columns) {
      const ClassCount count = k < column.set->counts.size() ? column.set->counts[k] : ClassCount{};

      text += fmt::format(" {:>15} {:>8}",
                          task<TaskData>(spec).describe_amount(count.amount, column.total),
                          count.images);
    }
  }
  return text + "\n\n";
}

}  // namespace maskwright
