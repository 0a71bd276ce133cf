#include <regex>
#include <sstream>

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/hub/coco.h>
#include <maskwright/core/hub/download.h>
#include <maskwright/core/hub/state_dict.h>
#include <maskwright/core/hub/torchvision_tables.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/log.h>
#include <maskwright/core/predictor_entry.h>

namespace maskwright {

namespace fs = std::filesystem;

namespace {

constexpr const char* kUrl =
    "https://download.pytorch.org/models/maskrcnn_resnet50_fpn_v2_coco-73cbd019.pth";
constexpr int64_t kLabels = 91;
constexpr int64_t kPoolSize = 7;

/// What the weights do not tell, or the default spec does not have.
constexpr const char* kSpec = R"(
data: {image_size: [832, 1344]}
model:
  backbone: resnet50
  fpn: {norm: batch}
  anchors:
    scale: 8
    aspect_ratios: [[1.4142135623730951, 0.7071067811865476], [1, 1], [0.7071067811865476, 1.4142135623730951]]
    offset: 0
    round: true
  rpn: {convs: 2, min_size: 0.001, train_post_nms_top_k: 2000, smooth_l1_beta: 0.1111111111111111}
  roi_align: {aligned: false}
  box_head: {convs: 4, norm: batch, fcs: 1, smooth_l1_beta: 0.1111111111111111}
  mask_head: {norm: batch}
)";

/// Fills in the {1} and {1+2} of a line of kTorchvisionLayers.
std::string filled(std::string ours, const std::smatch& groups) {
  static const std::regex place(R"(\{(\d)([+-]\d)?\})");
  for (std::smatch found; std::regex_search(ours, found, place);) {
    const int number =
        std::stoi(groups[std::stoi(found[1])]) + (found[2].matched ? std::stoi(found[2]) : 0);
    ours = found.prefix().str() + std::to_string(number) + found.suffix().str();
  }
  return ours;
}

Arrays renamed(const Arrays& published, const std::string& source) {
  std::vector<std::pair<std::regex, std::string>> rules;
  std::istringstream table(kTorchvisionLayers);
  for (std::string pattern, ours; table >> pattern >> ours;) rules.emplace_back(pattern, ours);
  Arrays arrays;
  for (const auto& [name, array] : published) {
    const std::string layer = name.substr(0, name.rfind('.'));
    std::smatch groups;
    const auto rule = std::ranges::find_if(
        rules, [&](const auto& one) { return std::regex_match(layer, groups, one.first); });
    if (rule == rules.end())
      refuse("{}: {} is no part of torchvision's Mask R-CNN v2", source, name);
    arrays[filled(rule->second, groups) + name.substr(layer.size())] = array;
  }
  return arrays;
}

/// The rows of the background and of the classes in use.
Array rows_of(const Array& all, const Classes& classes) {
  std::vector<int64_t> shape = all.shape;
  shape[0] = shape[0] / kLabels * (std::ssize(classes) + 1);
  const Array kept = Array::empty(all.dtype, shape);
  const size_t length = all.size() / kLabels;
  for (size_t i = 0; i <= classes.size(); ++i) {
    const size_t label = i == 0 ? 0 : std::stoi(classes[i - 1].id.text);
    std::ranges::copy(all.as<float>().subspan(label * length, length),
                      &kept.as<float>()[i * length]);
  }
  return kept;
}

Checkpoint converted(std::string_view bytes, const std::string& source) {
  Checkpoint checkpoint{.spec = parse_yaml_spec(kSpec, "coco"),
                        .weights = renamed(read_state_dict(bytes, source), source),
                        .notes = {{"imported_from", fs::path(source).filename()}}};
  std::istringstream names(std::regex_replace(kCocoClasses, std::regex("\n"), ""));
  int id = 1;
  for (std::string name; std::getline(names, name, ','); ++id) {
    if (!name.empty()) checkpoint.classes.push_back({{std::to_string(id)}, name});
  }
  const auto weight = [&](const std::string& name, int64_t rows) -> Array& {
    Array& array = checkpoint.weights[name];
    if (array.shape.empty() || array.size() == 0 || array.shape[0] % rows != 0)
      refuse("{}: its {} is not that of torchvision's Mask R-CNN v2 for COCO", source, name);
    return array;
  };
  for (const std::string layer : {"box_head.classes", "box_head.deltas", "mask_head.logits"}) {
    for (const char* field : {".weight", ".bias"}) {
      Array& array = weight(layer + field, kLabels);
      array = rows_of(array, checkpoint.classes);
    }
  }
  std::vector<int64_t>& flat = weight("box_head.fc0.weight", 1).shape;
  flat = {flat[0], flat.back() / (kPoolSize * kPoolSize), kPoolSize, kPoolSize};
  return checkpoint;
}

}  // namespace

fs::path coco_checkpoint() {
  const std::string url = variable({"MASKWRIGHT_COCO_URL"}, kUrl);
  const std::string name = fs::path(url).filename();
  // As everywhere in torchvision, the name ends with the start of the file's SHA-256.
  std::smatch hash;
  if (!std::regex_search(name, hash, std::regex(R"(-([0-9a-f]{8,64})\.pth$)")))
    refuse("MASKWRIGHT_COCO_URL is {}, but must end in -HASH.pth, as {} does", url, kUrl);
  const fs::path caches = variable({"XDG_CACHE_HOME"}, variable({"HOME"}, ".") + "/.cache");
  const fs::path file =
      caches / "maskwright/weights" / fs::path(name).replace_extension(".safetensors");
  if (fs::exists(file)) return file;

  fs::path source = fs::path(variable({"TORCH_HOME"}, caches / "torch")) / "hub/checkpoints" / name;
  const bool at_hand = fs::exists(source);
  const std::unique_ptr<FILE, int (*)(FILE*)> fetched(at_hand ? nullptr : std::tmpfile(),
                                                      std::fclose);
  if (!at_hand) {
    if (!fetched)
      throw std::system_error(errno, std::generic_category(), "cannot store the download");
    log_info("downloading {}", url);
    if (const Response response = download(url, "", fetched.get()); !response.failure.empty()) {
      throw std::runtime_error(
          fmt::format("cannot download {}: {}; try again, or put that file at {}", url,
                      response.failure, source.string()));
    }
  }
  const std::string shown = at_hand ? source.string() : url;
  const MappedFile published(
      at_hand ? source : fs::path(fmt::format("/proc/self/fd/{}", fileno(fetched.get()))),
      MappedFile::Access::kSequential);
  if (!sha256_of(published.bytes()).starts_with(hash.str(1))) {
    throw std::runtime_error(
        fmt::format("{}: its SHA-256 does not start with {}, so it is damaged or another file; {}",
                    shown, hash.str(1), at_hand ? "delete it" : "check your proxy"));
  }
  make_folder(file.parent_path());
  write_checkpoint(file, converted(published.bytes(), shown));
  return file;
}

}  // namespace maskwright

void maskwright_find_coco(std::filesystem::path* checkpoint) {
  *checkpoint = maskwright::coco_checkpoint();
}
