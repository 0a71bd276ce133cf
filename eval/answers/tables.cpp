#include <algorithm>
#include <set>

#include <maskwright/core/io/csv.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>
#include <maskwright/eval/answers/tables.h>

namespace maskwright::answers {
namespace fs = std::filesystem;
namespace {

constexpr const char* kChecksums = ".maskwright-tables";
constexpr const char* kHeading = "checksums of the tables that maskwright inference wrote";
constexpr int kVersion = 1;  // Of that file and of the tables' columns.

constexpr const char* kObjectsHeader =
    "image,frame,time,object,class,score,x,y,width,height,area,centroid_x,centroid_y,perimeter,"
    "major_axis,minor_axis,angle,at_edge\n";

std::string checksum_line(uint32_t checksum, const fs::path& table) {
  return fmt::format("{:08x} {}\n", checksum, table.filename().string());
}

std::string listed_checksums(const fs::path& folder) {
  return fs::is_regular_file(folder / kChecksums) ? read_file(folder / kChecksums) : "";
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(to_utf8(text), [](unsigned char c) { return c < 0x80; });
}

std::string measure_cells(const ObjectMeasures& one) {
  std::string cells;
  for (const double value : {one.box.x, one.box.y, one.box.width, one.box.height, one.area,
                             one.centroid.x, one.centroid.y}) {
    cells += csv_number(value) + ',';
  }
  cells += one.mask ? fmt::format("{},{},{},{:.2f}", csv_number(one.mask->perimeter),
                                  csv_number(one.mask->major_axis),
                                  csv_number(one.mask->minor_axis), one.mask->angle)
                    : ",,,";
  return cells + (one.at_edge ? ",1" : ",0");
}

}  // namespace

void Tables::check(const InferenceOptions& options, OutputGuard& guard) {
  if (options.objects.empty() && options.counts.empty()) return;
  guard.check_derived(options.output / kChecksums, starting_with(kHeading));
  const std::string listed = listed_checksums(options.output);
  for (const fs::path& table : {options.objects, options.counts}) {
    if (table.empty()) continue;
    guard.check_derived(options.output / table, [&](std::string_view contents) {
      return listed.find(checksum_line(crc32_of(contents), table)) != std::string::npos;
    });
  }
}

Tables::Tables(const InferenceOptions& options, const std::vector<Input>& inputs,
               const Classes& classes, size_t first_class)
    : options_(options), first_class_(first_class) {
  for (const Category& category : classes) class_cells_.push_back(csv_text(category.name));
  // Some readers make the mark part of the first column's name, so it is there only if need be.
  const bool plain =
      std::ranges::all_of(class_cells_, is_ascii) &&
      std::ranges::all_of(inputs, [](const Input& input) { return is_ascii(input.name.native()); });
  const std::string mark(plain ? "" : kByteOrderMark);
  if (!options.objects.empty())
    objects_.emplace(options.output / options.objects).append(mark + kObjectsHeader);
  if (!options.counts.empty())
    counts_.emplace(options.output / options.counts).append(mark + counts_header(classes));
}

std::string Tables::counts_header(const Classes& classes) const {
  std::set<std::string> taken{"image", "frame", "time", "total", "total area", "distinct"};
  std::string counts = "image,frame,time,total";
  std::string areas = ",total area";
  for (const Category& category : std::span(classes).subspan(first_class_)) {
    std::string name = category.name;
    while (taken.contains(name) || taken.contains(name + " area"))
      name += fmt::format(" ({})", category.id.text);
    taken.insert({name, name + " area"});
    counts += ',' + csv_text(name);
    areas += ',' + csv_text(name + " area");
  }
  return counts + areas + (options_.track ? ",distinct\n" : "\n");
}

void Tables::add(const Frame& frame, int64_t place, int64_t distinct) {
  const int64_t number = frame.number > 0 || !options_.track ? frame.number : place;
  const std::string start =
      fmt::format("{},{},{}", csv_text(frame.name()), number > 0 ? std::to_string(number) : "",
                  frame.input->video ? fmt::format("{:.6f}", frame.time) : "");
  std::vector<int64_t> counts(class_cells_.size());
  std::vector<double> areas(class_cells_.size());
  double all_area = 0;
  for (size_t i = 0; i < frame.objects.size(); ++i) {
    const Detection& object = frame.objects[i];
    ++counts.at(object.category);
    areas[object.category] += frame.measures[i].area;
    all_area += frame.measures[i].area;
    if (!objects_) continue;
    objects_->append(fmt::format("{},{},{},{:.4f},{}\n", start, frame.ids[i],
                                 class_cells_[object.category], object.score,
                                 measure_cells(frame.measures[i])));
  }
  if (!counts_) return;
  std::string row = fmt::format("{},{}", start, frame.objects.size());
  for (size_t k = first_class_; k < counts.size(); ++k) row += fmt::format(",{}", counts[k]);
  row += ',' + csv_number(all_area);
  for (size_t k = first_class_; k < areas.size(); ++k) row += ',' + csv_number(areas[k]);
  counts_->append(row + (options_.track ? fmt::format(",{}\n", distinct) : "\n"));
}

void Tables::finish() {
  if (!objects_ && !counts_) return;
  // The list comes first and keeps its latest lines, so that a run that is killed here, or one with
  // other names for its tables, disowns nothing.
  constexpr size_t kKeptBytes = 1024;
  const std::string before = listed_checksums(options_.output);
  const size_t kept = before.find('\n', before.size() - std::min(before.size(), kKeptBytes));
  std::string list = fmt::format("{}, version {}", kHeading, kVersion) +
                     (kept == std::string::npos ? "\n" : before.substr(kept));
  for (const std::optional<ScratchFile>* table : {&objects_, &counts_}) {
    if (!*table) continue;
    const std::string line = checksum_line((*table)->checksum(), (*table)->output());
    if (const size_t at = list.find(line); at != std::string::npos) list.erase(at, line.size());
    list += line;
  }
  write_file(options_.output / kChecksums, list);
  if (objects_) objects_->publish();
  if (counts_) counts_->publish();
}

}  // namespace maskwright::answers
