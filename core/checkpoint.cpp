#include <nlohmann/json.hpp>

#include <charconv>

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/log.h>
#include <maskwright/core/safetensors.h>

// The metadata of a checkpoint:
//   maskwright_version  the format's version
//   spec                YAML
//   classes             JSON: [{"id": "7", "quoted": false, "name": "cat"}, ...]
//   widths              JSON: {layer: output channels}; for other readers, as we go by the shapes
//   notes/NAME          one for each note
// Weights have their plain names; what resuming needs lies under training_state/.
namespace maskwright {
namespace fs = std::filesystem;
using nlohmann::json;
namespace {

constexpr const char* kVersionKey = "maskwright_version";
constexpr std::string_view kNotePrefix = "notes/";
constexpr std::string_view kStatePrefix = "training_state/";

using Metadata = std::map<std::string, std::string>;

std::string dump(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

json layer_widths(const Arrays& weights) {
  constexpr std::string_view kSuffix = ".weight";
  json widths = json::object();
  for (const auto& [name, weight] : weights) {
    if (!name.ends_with(kSuffix) || weight.shape.size() < 2) continue;
    const std::string layer = name.substr(0, name.size() - kSuffix.size());
    widths[layer] = weight.shape[0];
    // A transposed convolution's weight starts with its inputs; its bias tells the outputs.
    for (const char* part : {".bias", ".norm.bias"}) {
      if (const auto bias = weights.find(layer + part); bias != weights.end()) {
        widths[layer] = bias->second.size();
      }
    }
  }
  return widths;
}

const std::string& required(const Metadata& metadata, const char* key, const fs::path& file) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) refuse("{}: its metadata lacks {}", file.string(), key);
  return found->second;
}

void check_version(const Metadata& metadata, const fs::path& file) {
  if (!metadata.contains(kVersionKey)) {
    refuse(
        "{}: holds weights but is not a Maskwright checkpoint; to train from it, name it as "
        "model.pretrained",
        file.string());
  }
  const std::string& text = metadata.at(kVersionKey);
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  if (version < 1) refuse("{}: \"{:.40}\" is not a checkpoint version", file.string(), text);
  if (version > kCheckpointVersion) {
    refuse("{}: is a version {} checkpoint, and this program reads up to {}; update Maskwright",
           file.string(), version, kCheckpointVersion);
  }
}

Classes parse_classes(const std::string& text, const fs::path& file) {
  Classes classes;
  try {
    const json list = json::parse(text, [&](int depth, json::parse_event_t event, json& parsed) {
      if (depth > 2) refuse("{}: its list of classes nests too deep", file.string());
      if (depth != 1 || event != json::parse_event_t::object_end) return true;
      classes.push_back({{parsed.at("id").get<std::string>(), parsed.value("quoted", false)},
                         parsed.at("name").get<std::string>()});
      return false;
    });
    if (!list.is_array() || !list.empty()) refuse("{}: its classes are damaged", file.string());
  } catch (const json::exception& error) {
    refuse("{}: its classes are damaged: {:.200}", file.string(), error.what());
  }
  return classes;
}

Checkpoint from_metadata(const Metadata& metadata, const fs::path& file) {
  check_version(metadata, file);
  Checkpoint checkpoint;
  checkpoint.spec = parse_yaml_spec(required(metadata, "spec", file), file);
  checkpoint.classes = parse_classes(required(metadata, "classes", file), file);
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kNotePrefix)) checkpoint.notes[key.substr(kNotePrefix.size())] = value;
  }
  return checkpoint;
}

}  // namespace

Checkpoint read_checkpoint_header(const fs::path& file) {
  return from_metadata(read_safetensors_metadata(file), file);
}

Checkpoint read_checkpoint(const fs::path& file) {
  Safetensors contents = read_safetensors(file);
  Checkpoint checkpoint = from_metadata(contents.metadata, file);
  for (auto& [name, array] : contents.tensors) {
    if (name.starts_with(kStatePrefix)) {
      checkpoint.training_state[name.substr(kStatePrefix.size())] = std::move(array);
    } else {
      checkpoint.weights[name] = std::move(array);
    }
  }
  return checkpoint;
}

void write_checkpoint(const fs::path& file, const Checkpoint& checkpoint) {
  json classes = json::array();
  for (const auto& [id, name] : checkpoint.classes) {
    classes.push_back({{"id", id.text}, {"quoted", id.quoted}, {"name", name}});
  }
  Safetensors contents{checkpoint.weights,
                       {{kVersionKey, std::to_string(kCheckpointVersion)},
                        {"spec", to_yaml(checkpoint.spec)},
                        {"classes", dump(classes)},
                        {"widths", dump(layer_widths(checkpoint.weights))}}};
  for (const auto& [name, array] : checkpoint.training_state) {
    contents.tensors[std::string(kStatePrefix) + name] = array;
  }
  for (const auto& [name, note] : checkpoint.notes) {
    contents.metadata[std::string(kNotePrefix) + name] = note;
  }
  write_safetensors(file, contents);
}

bool is_checkpoint(const fs::path& file) {
  try {
    return read_safetensors_metadata(file).contains(kVersionKey);
  } catch (const InputError&) {
    return false;  // Reading the file as what it is then reports the fault.
  }
}

}  // namespace maskwright
