#include <nlohmann/json.hpp>

#include <charconv>

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>

// The metadata of a checkpoint:
//   maskwright_version  the format's version
//   spec                YAML
//   classes             JSON: [{"id": "7", "quoted": false, "name": "cat"}, ...]
//   widths              JSON: {layer: output channels}; for other readers, as we go by the shapes
//   notes/NAME          one for each note
//   checksum            see `checksum_of`; release 0.1 wrote none
// Weights have their plain names; what resuming needs lies under training_state/.
namespace maskwright {
namespace fs = std::filesystem;
using nlohmann::json;
namespace {

constexpr const char* kVersionKey = "maskwright_version";
constexpr const char* kChecksumKey = "checksum";
constexpr std::string_view kNotePrefix = "notes/";
constexpr std::string_view kStatePrefix = "training_state/";

using Metadata = std::map<std::string, std::string>;

/// The CRC-32 of each other key and value, then of each tensor's name, sizes and bytes. It does not
/// depend on how a safetensors library lays the file out.
std::string checksum_of(const Safetensors& contents) {
  uint32_t crc = 0;
  const auto add = [&](const std::string& text) {
    crc = crc32_of({text.c_str(), text.size() + 1}, crc);
  };
  for (const auto& [key, value] : contents.metadata) {
    if (key == kChecksumKey) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, array] : contents.tensors) {
    std::string sizes;
    for (const int64_t size : array.shape) sizes += std::to_string(size) + ',';
    add(name);
    add(sizes);
    crc = crc32_of({array.as<char>().data(), array.bytes()}, crc);
  }
  return fmt::format("{:08x}", crc);
}

std::map<std::string, int64_t> layer_widths(const Arrays& weights) {
  constexpr std::string_view kSuffix = ".weight";
  std::map<std::string, int64_t> widths;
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
  checkpoint.spec.origins = origins_of(checkpoint.spec);
  checkpoint.spec.named_keys.erase(
      "device");  // That was a wish for the machine that it trained on.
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
  if (const auto stored = contents.metadata.find(kChecksumKey);
      stored != contents.metadata.end() && stored->second != checksum_of(contents)) {
    if (!contents.resaved) {
      throw DamagedFile("{}: is damaged: it fails its checksum; copy it again", file.string());
    }
    log_warning(
        "{}: another program has changed it and saved it again, so its checksum no longer holds; "
        "remove that key from its metadata to silence this",
        file.string());
  }
  Checkpoint checkpoint = from_metadata(contents.metadata, file);
  for (const auto& [name, type] : contents.other_types) {
    log_warning("{}: tensor {} is ignored, as it has the type {}", file.string(), name, type);
  }
  for (auto& [name, array] : contents.tensors) {
    if (name.starts_with(kStatePrefix)) {
      checkpoint.training_state[name.substr(kStatePrefix.size())] = std::move(array);
    } else {
      checkpoint.weights[name] = std::move(array);
    }
  }
  if (const std::string name = first_non_finite(checkpoint.weights); !name.empty()) {
    throw DamagedFile(
        "{}: its weights are not finite (in {}), so it is damaged or its training diverged; take "
        "an earlier checkpoint",
        file.string(), name);
  }
  return checkpoint;
}

void write_checkpoint(const fs::path& file, const Checkpoint& checkpoint) {
  // A program may read a checkpoint, change it and write it back.
  if (!is_checkpoint(file)) OutputGuard(origins_of(checkpoint.spec)).check_named(file);
  std::string classes;
  JsonWriter list(classes, kCompactJson);
  list.list();
  for (const auto& [id, name] : checkpoint.classes) {
    list.object().member("id", id.text).member("name", name).member("quoted", id.quoted).end();
  }
  list.end();
  Safetensors contents{checkpoint.weights,
                       {{kVersionKey, std::to_string(kCheckpointVersion)},
                        {"spec", to_utf8(to_yaml(checkpoint.spec))},
                        {"classes", classes},
                        {"widths", json_text(layer_widths(checkpoint.weights), kCompactJson)}}};
  for (const auto& [name, array] : checkpoint.training_state) {
    contents.tensors[std::string(kStatePrefix) + name] = array;
  }
  for (const auto& [name, note] : checkpoint.notes) {
    // As the header will hold it.
    contents.metadata[std::string(kNotePrefix) + to_utf8(name)] = to_utf8(note);
  }
  contents.metadata[kChecksumKey] = checksum_of(contents);
  write_safetensors(file, contents);
}

bool is_checkpoint(const fs::path& file) {
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return false;
  try {
    return read_safetensors_metadata(file).contains(kVersionKey);
  } catch (const InputError&) {
    return false;  // Reading the file as what it is then reports the fault.
  }
}

}  // namespace maskwright
