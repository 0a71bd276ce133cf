#include <algorithm>
#include <map>
#include <regex>
#include <set>

#include <maskwright/core/log.h>
#include <maskwright/core/natural_order.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/core/task.h>
#include <maskwright/core/text.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/video/ffmpeg.h>
#include <maskwright/eval/answers/inputs.h>

namespace maskwright::answers {

namespace fs = std::filesystem;
using spec_detail::lower_case;

namespace {

fs::path normal(const fs::path& path) { return fs::absolute(path).lexically_normal(); }

bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// Leaves out what an earlier run wrote, which this one would overwrite.
std::vector<fs::path> without_outputs(const InferenceOptions& options, bool semantic) {
  std::vector<fs::path> files = options.images;
  const bool labels_folder = options.annotation_format != LabelOutput::kCoco;
  for (const fs::path& written :
       {options.overlays, semantic ? options.masks : fs::path(), options.id_masks, options.crops,
        labels_folder ? options.annotations : fs::path()}) {
    if (written.empty()) continue;
    std::error_code ignored;  // Reading or writing a file reports what is wrong with its path.
    const fs::path folder = fs::weakly_canonical(normal(options.output / written), ignored);
    const size_t left_out = std::erase_if(files, [&](const fs::path& file) {
      return lies_in(fs::weakly_canonical(normal(file), ignored), folder);
    });
    if (left_out == 0) continue;
    if (files.empty())
      refuse("{}: the images lie where pictures are written; choose another output folder",
             folder.string());
    log_warning("{}: its {} images are left out, since pictures are written there", folder.string(),
                left_out);
  }
  if (files.empty()) refuse("inference needs at least one image");
  return files;
}

/// Each file's path from the deepest folder that holds them all, so never with "..".
std::vector<fs::path> relative_names(const std::vector<fs::path>& files) {
  fs::path folder = normal(files.front()).parent_path();
  for (const fs::path& file : files) {
    while (folder.has_relative_path() && !lies_in(normal(file).parent_path(), folder))
      folder = folder.parent_path();
  }
  std::vector<fs::path> names;
  for (const fs::path& file : files) names.push_back(normal(file).lexically_relative(folder));
  return names;
}

std::string stem_key(fs::path name) { return lower_case(name.replace_extension().string()); }

/// Of a.jpg and a.png, the second becomes a-2.png; case does not count, as on some file systems.
/// An image also gives way to a stack's page.
void make_stems_unique(std::vector<Input>& inputs) {
  std::map<std::string, const Input*> taken;
  const auto is_page = [&](const std::string& key) {
    const size_t dash = key.rfind('-');
    const auto stack = dash == std::string::npos ? taken.end() : taken.find(key.substr(0, dash));
    if (stack == taken.end()) return false;
    const int64_t page = std::atoll(key.substr(dash + 1, 10).c_str());
    return page >= 1 && page <= stack->second->pages &&
           stem_key(stack->second->frame_name(page)) == key;
  };
  const auto claim = [&](const Input& input) {
    const std::string key = stem_key(input.unique_name);
    return !(input.is_still() && is_page(key)) && taken.emplace(key, &input).second;
  };
  for (const bool still : {false, true}) {
    std::vector<Input*> repeats;
    for (Input& input : inputs) {
      if (input.is_still() == still && !claim(input)) repeats.push_back(&input);
    }
    for (Input* input : repeats) {
      const fs::path& name = input->name;
      for (int copy = 2; !claim(*input); ++copy) {
        input->unique_name.replace_filename(
            fmt::format("{}-{}{}", name.stem().string(), copy, name.extension().string()));
      }
    }
  }
}

/// Images make a sequence if their names differ only in the last number. If that leaves one alone,
/// as t01_c2.tif, or if the name holds a date and a time, any number may differ.
void find_sequences(std::vector<Input>& inputs) {
  static const std::regex kLastNumber(R"(\d+(?=\D*$))");
  static const std::regex kNumber(R"(\d+)");
  constexpr int kDigitsOfTime = 12;
  const auto without = [](const fs::path& name, const std::regex& number) {
    return name.parent_path() /
           (std::regex_replace(name.stem().string(), number, "#") + name.extension().string());
  };
  std::map<fs::path, int> alike;
  for (const Input& input : inputs) ++alike[without(input.name, kLastNumber)];
  fs::path before;
  int64_t sequence = 0;
  for (Input& input : inputs) {
    const auto digits = std::ranges::count_if(input.name.stem().native(),
                                              [](char c) { return c >= '0' && c <= '9'; });
    fs::path key = without(input.name, kLastNumber);
    if (alike[key] == 1 || digits >= kDigitsOfTime) key = without(input.name, kNumber);
    if (!input.is_still()) key.clear();
    input.sequence = !key.empty() && key == before ? sequence : ++sequence;
    before = key;
  }
}

void warn_of_old_encodings(const std::vector<fs::path>& names) {
  const auto is_old = [](const fs::path& name) { return to_utf8(name.native()) != name.native(); };
  const auto first = std::ranges::find_if(names, is_old);
  if (first == names.end()) return;
  log_warning("{}: the name is not UTF-8, so lists give it as {} ({} in all)", first->string(),
              to_utf8(first->native()),
              count_of(std::ranges::count_if(names, is_old), "such name"));
}

}  // namespace

int pages_in(const fs::path& file, const Spec& spec) {
  std::error_code ignored;  // A pipe can be read only once.
  if (spec.data.pages_as_channels || !lower_case(file.extension().native()).starts_with(".tif") ||
      !fs::is_regular_file(file, ignored)) {
    return 0;
  }
  ImageInfo info;
  try {
    info = probe_image(ImageRecord{.bytes = {file.string()}});
    if (info.pages == 1) (void)channels_taken(info.channels, info.alpha, spec, "");
    return info.pages > 1 ? info.pages : 0;
  } catch (const InputError&) {
    // Channels that are too many for the model, each on a page, are slices. If there are none,
    // reading the file says what is wrong with it.
    const bool plain = spec.model.input_channels == 1 || spec.model.input_channels == 3;
    return plain && info.slices() > 1 ? info.slices() : 0;
  }
}

fs::path Input::frame_name(int64_t frame) const {
  if (is_still()) return unique_name;
  return fs::path(unique_name)
      .replace_filename(fmt::format("{}-{:0{}}{}", unique_name.stem().string(), frame,
                                    std::to_string(pages).size(),
                                    unique_name.extension().string()));
}

std::vector<Input> inputs_of(const InferenceOptions& options, const Spec& spec) {
  const std::vector<fs::path> files =
      without_outputs(options, !task<TaskTraits>(spec).finds_objects);
  const std::vector<fs::path> names = relative_names(files);
  warn_of_old_encodings(names);
  std::vector<Input> inputs;
  for (size_t i = 0; i < files.size(); ++i) {
    inputs.push_back({.file = files[i],
                      .name = names[i],
                      .unique_name = names[i],
                      .pages = pages_in(files[i], spec),
                      .video = has_video_extension(files[i])});
  }
  // A shell has sorted them by the alphabet.
  std::ranges::stable_sort(inputs, [](const Input& a, const Input& b) {
    return natural_less(a.name.native(), b.name.native());
  });
  make_stems_unique(inputs);
  if (options.track) find_sequences(inputs);
  return inputs;
}

}  // namespace maskwright::answers
