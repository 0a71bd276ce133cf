#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <regex>

#include <maskwright/core/io/hub_name.h>

namespace maskwright {

namespace fs = std::filesystem;

bool matches(const std::string& text, const std::string& pattern) {
  return text.size() < 1024 && std::regex_match(text, std::regex(pattern));
}

std::optional<HubName> parse_hub_name(const std::string& name) {
  if (!matches(name, fmt::format("{0}/{0}(@{0}(/{0})*)?", kHubNamePart))) return std::nullopt;
  const size_t slash = name.find('/');
  const size_t at = std::min(name.find('@'), name.size());
  return HubName{name.substr(0, slash), name.substr(slash + 1, at - slash - 1),
                 at < name.size() ? name.substr(at + 1) : "main"};
}

bool means_coco(const std::string& name, const std::filesystem::path& path) {
  std::error_code error;
  for (const char* file : {"model.safetensors", "best.safetensors", "last.safetensors"}) {
    if (std::filesystem::exists(path / file, error)) return false;
  }
  return name == "coco" && !std::filesystem::is_regular_file(path, error);
}

bool looks_like_path(const std::string& name) {
  const fs::path extension = fs::path(name).extension();
  for (const char* known : {".safetensors", ".tlt", ".etlt", ".hdf5", ".h5", ".ckpt", ".pth", ".pt",
                            ".pkl", ".bin", ".onnx"}) {
    if (extension == known) return true;
  }
  return name.find_first_of("/\\") != std::string::npos && !parse_hub_name(name);
}

}  // namespace maskwright
