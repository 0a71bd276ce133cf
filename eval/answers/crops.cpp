#include <algorithm>
#include <cmath>
#include <functional>
#include <regex>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/output.h>
#include <maskwright/eval/answers/crops.h>

namespace maskwright::answers {
namespace fs = std::filesystem;
namespace {

constexpr const char* kCrop = "crop";  // The kind of their seal.

fs::path folder_for(const Input& input, const fs::path& folder) {
  const fs::path stem = fs::path(input.unique_name).replace_extension();
  const bool only_dots = stem.filename().native().find_first_not_of('.') == std::string::npos;
  return fit_name(folder / (only_dots ? input.unique_name : stem));
}

/// Visits the files that are named as crops are.
void each_crop(const fs::path& folder, const std::vector<Input>& inputs,
               const std::function<void(const fs::path&)>& visit) {
  static const std::regex kName(R"(\d+-.*\.png)");
  for (const Input& input : inputs) {
    std::error_code absent;
    for (const fs::path& file : fs::directory_iterator(folder_for(input, folder), absent)) {
      if (std::regex_match(file.filename().native(), kName)) visit(file);
    }
  }
}

/// Without what any common file system forbids in a name.
std::string for_file_name(std::string name) {
  const auto forbidden = [](unsigned char c) {
    return c < ' ' ||
           std::string_view("/\\:*?\"<>|").find(static_cast<char>(c)) != std::string::npos;
  };
  std::ranges::replace_if(name, forbidden, '_');
  return name;
}

}  // namespace

void check_crops(const fs::path& folder, const std::vector<Input>& inputs, OutputGuard& guard) {
  for (const Input& input : inputs) check_writable(folder_for(input, folder) / "1-.png");
  const Recognizer is_ours = sealed_as(kCrop);
  each_crop(folder, inputs, [&](const fs::path& file) {
    if (!guard.may_replace(file, is_ours)) guard.check_derived(file, is_ours);
  });
}

void clear_crops(const fs::path& folder, const std::vector<Input>& inputs) {
  each_crop(folder, inputs, [](const fs::path& file) {
    if (is_recognized(file, sealed_as(kCrop))) fs::remove(file);
  });
}

void write_crops(const fs::path& folder, const Frame& frame, const cv::Mat& picture,
                 const Classes& classes) {
  const fs::path own = folder_for(*frame.input, folder);
  const std::string start = frame.number > 0 ? fmt::format("{:06}-", frame.number) : "";
  for (size_t i = 0; i < frame.objects.size(); ++i) {
    const auto [x, y, width, height] = frame.objects[i].box;
    const cv::Rect window = cv::Rect(cv::Point(cvFloor(x), cvFloor(y)),
                                     cv::Point(cvCeil(x + width), cvCeil(y + height))) &
                            cv::Rect({}, picture.size());
    if (window.empty()) continue;
    const std::string name = fmt::format("{}{}-{}.png", start, frame.ids[i],
                                         for_file_name(classes.at(frame.objects[i].category).name));
    write_image(fit_name(own / name), picture(window).clone(), kCrop);
  }
}

}  // namespace maskwright::answers
