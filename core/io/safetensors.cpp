#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>
#include <tuple>
#include <vector>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>

namespace maskwright {
namespace fs = std::filesystem;
using nlohmann::json;
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr const char* kMetadataKey = "__metadata__";
constexpr uint64_t kLengthBytes = 8;
constexpr std::array<std::pair<std::string_view, DType>, 7> kDTypes{{{"U8", DType::kUInt8},
                                                                     {"I32", DType::kInt32},
                                                                     {"I64", DType::kInt64},
                                                                     {"F16", DType::kFloat16},
                                                                     {"BF16", DType::kBFloat16},
                                                                     {"F32", DType::kFloat32},
                                                                     {"F64", DType::kFloat64}}};

struct Entry {
  std::string name;
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  uint64_t begin = 0;
  uint64_t end = 0;
  std::string other_type;  // Where it has none of ours.
};

struct Header {
  std::vector<Entry> entries;  // In the order of their bytes, which follow the header without gaps.
  std::map<std::string, std::string> metadata;
  bool resaved = false;
};

bool nests_too_deep(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxNesting; ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (!in_string && (c == '[' || c == '{')) ++depth;
    if (!in_string && (c == ']' || c == '}')) --depth;
  }
  return depth > kMaxNesting;
}

Entry parse_entry(const std::string& name, const json& record, const fs::path& file) {
  const auto dtype = record.at("dtype").get<std::string>();
  const auto* known = std::find_if(kDTypes.begin(), kDTypes.end(),
                                   [&](const auto& row) { return row.first == dtype; });
  const auto count = [&](const json& number) {
    if (!number.is_number_unsigned() || number.get<int64_t>() < 0) {
      refuse("{}: tensor {} has a size or an offset that is not a count", file.string(), name);
    }
    return number.get<uint64_t>();
  };
  const json& offsets = record.at("data_offsets");
  Entry entry{.name = name, .begin = count(offsets.at(0)), .end = count(offsets.at(1))};
  if (known == kDTypes.end()) {
    entry.other_type = dtype.empty() ? "none" : dtype;
  } else {
    entry.dtype = known->second;
  }
  uint64_t bytes = size_of(entry.dtype);
  bool overflow = false;
  for (const json& side : record.at("shape").get_ref<const json::array_t&>()) {
    entry.shape.push_back(static_cast<int64_t>(count(side)));
    overflow = __builtin_mul_overflow(bytes, count(side), &bytes) || overflow;
  }
  const bool fits = !entry.other_type.empty() || (!overflow && entry.end - entry.begin == bytes);
  if (entry.end < entry.begin || !fits) {
    refuse("{}: tensor {} has a shape that does not fit its bytes", file.string(), name);
  }
  return entry;
}

Header parse_header(const std::string& text, uint64_t data_bytes, const fs::path& file) {
  if (nests_too_deep(text)) {
    refuse("{}: its header nests deeper than the limit of {}", file.string(), kMaxNesting);
  }
  Header header{.resaved = text.find(R"(":{"data_offsets":[)") == std::string::npos};
  try {
    const json root = json::parse(text);
    for (const auto& [name, record] : root.get_ref<const json::object_t&>()) {
      if (name != kMetadataKey) {
        header.entries.push_back(parse_entry(name, record, file));
      } else if (!record.is_null()) {
        record.get_to(header.metadata);
      }
    }
  } catch (const json::exception& error) {
    refuse("{}: its safetensors header is damaged: {:.200}", file.string(), error.what());
  }
  std::sort(header.entries.begin(), header.entries.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
  });
  // Tensors that overlapped could ask for far more memory than the file holds.
  uint64_t end = 0;
  for (const Entry& entry : header.entries) {
    if (entry.begin != end) {
      refuse("{}: tensor {} does not start where the one before ends", file.string(), entry.name);
    }
    end = entry.end;
  }
  if (end > data_bytes) {
    refuse("{}: is cut off, with {} of {} bytes of tensors; copy or download it again",
           file.string(), data_bytes, end);
  }
  if (end < data_bytes) {
    refuse("{}: is damaged: it is {} too long, as after a transfer in text mode; copy it again",
           file.string(), count_of(static_cast<int64_t>(data_bytes - end), "byte"));
  }
  return header;
}

/// `stream` stands at the file's end.
Header read_open_header(const fs::path& file, std::ifstream& stream) {
  const auto size = static_cast<uint64_t>(stream.tellg());
  uint64_t length = 0;
  stream.seekg(0).read(reinterpret_cast<char*>(&length), kLengthBytes);
  if (stream.peek() != '{') refuse("{}: is not a safetensors file", file.string());
  if (length > kMaxHeaderBytes) {
    refuse("{}: its header has {} bytes; the limit is {}", file.string(), length, kMaxHeaderBytes);
  }
  if (length > size - kLengthBytes) {
    refuse("{}: is cut off in its header; copy or download it again", file.string());
  }
  std::string text(length, '\0');
  stream.read(text.data(), static_cast<std::streamsize>(length));
  return parse_header(text, size - kLengthBytes - length, file);
}

/// Opens `file` and leaves `stream` at the first tensor.
Header read_header(const fs::path& file, std::ifstream& stream) {
  if (const std::string advice = foreign_weights_advice(file); !advice.empty()) {
    refuse("{}: {}", file.string(), advice);
  }
  std::error_code error;
  if (fs::is_directory(file, error)) refuse("{}: is a folder, not a weights file", file.string());
  stream.open(file, std::ios::binary | std::ios::ate);
  if (!stream) refuse("{}: {}", file.string(), std::generic_category().message(errno));
  try {
    return read_open_header(file, stream);
  } catch (const InputError& fault) {
    throw DamagedFile("{}", fault.what());
  }
}

/// All bits of the exponent are set in a NaN and in an infinity.
template <typename Bits>
bool has_all_bits(const Array& array, Bits exponent) {
  bool found = false;
  for (const Bits bits : array.as<const Bits>()) found |= (bits & exponent) == exponent;
  return found;
}

bool is_finite(const Array& array) {
  if (array.dtype == DType::kFloat16) return !has_all_bits<uint16_t>(array, 0x7c00);
  if (array.dtype == DType::kBFloat16) return !has_all_bits<uint16_t>(array, 0x7f80);
  if (array.dtype == DType::kFloat32) return !has_all_bits<uint32_t>(array, 0x7f800000);
  return array.dtype != DType::kFloat64 || !has_all_bits(array, uint64_t{0x7ff} << 52U);
}

}  // namespace

std::string first_non_finite(const Arrays& tensors) {
  for (const auto& [name, array] : tensors) {
    if (!is_finite(array)) return name;
  }
  return {};
}

std::string foreign_weights_advice(const fs::path& file) {
  std::string start(kLengthBytes + 1, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), kLengthBytes + 1);
  // A header's length fits in four bytes, and its first character is a brace.
  if (start.ends_with(std::string_view("\0\0\0\0{", 5))) return {};

  const fs::path extension = file.extension();
  std::error_code error;
  if (extension == ".hdf5" || extension == ".h5" || start.starts_with("\x89HDF")) {
    return "Keras HDF5 weights cannot be loaded; add model.pretrained=imagenet to start from "
           "ImageNet weights, or give a hub name, a safetensors file or none";
  }
  if (extension == ".ckpt" ||
      ((extension == ".tlt" || extension == ".etlt") && fs::exists(file, error))) {
    return "a model that TAO wrote (encrypted, or a TensorFlow checkpoint) cannot be loaded; train "
           "again with the same spec and model.pretrained=imagenet, and use the model that gives";
  }
  if (extension == ".pth" || extension == ".pt" || start.starts_with("PK\x03\x04")) {
    return "a PyTorch pickle is not loaded, since it can run code; convert it with "
           "scripts/import-weights";
  }
  if (start == "version h") return "is a Git LFS pointer; fetch the weights with git lfs pull";
  return {};
}

std::map<std::string, std::string> read_safetensors_metadata(const fs::path& file) {
  std::ifstream stream;
  return read_header(file, stream).metadata;
}

Safetensors read_safetensors(const fs::path& file) {
  std::ifstream stream;
  Header header = read_header(file, stream);
  Safetensors contents{.metadata = std::move(header.metadata), .resaved = header.resaved};
  for (Entry& entry : header.entries) {
    if (!entry.other_type.empty()) {
      stream.seekg(static_cast<std::streamoff>(entry.end - entry.begin), std::ios::cur);
      contents.other_types.emplace(std::move(entry.name), std::move(entry.other_type));
      continue;
    }
    Array array = Array::empty(entry.dtype, std::move(entry.shape));
    if (!stream.read(array.as<char>().data(), static_cast<std::streamsize>(array.bytes()))) {
      throw DamagedFile("{}: cannot read tensor {}", file.string(), entry.name);
    }
    contents.tensors.emplace(std::move(entry.name), std::move(array));
  }
  return contents;
}

void write_safetensors(const fs::path& file, const Safetensors& contents) {
  // Wide types first, so that every tensor is aligned for readers that map the file.
  std::vector<const Arrays::value_type*> order;
  order.reserve(contents.tensors.size());
  for (const auto& tensor : contents.tensors) order.push_back(&tensor);
  std::sort(order.begin(), order.end(), [](const auto* a, const auto* b) {
    return std::pair(size_of(b->second.dtype), a->first) <
           std::pair(size_of(a->second.dtype), b->first);
  });

  std::vector<std::string_view> pieces(2);
  std::map<std::string_view, uint64_t> offsets;
  uint64_t offset = 0;
  for (const auto* tensor : order) {
    const Array& array = tensor->second;
    offsets[tensor->first] = offset;
    offset += array.bytes();
    if (array.bytes() > 0) pieces.emplace_back(array.as<char>().data(), array.bytes());
  }

  std::string text;
  JsonWriter header(text, kCompactJson);
  header.object();
  if (!contents.metadata.empty()) header.member(kMetadataKey, contents.metadata);
  for (const auto& [name, array] : contents.tensors) {
    // The offsets come first, by which `resaved` tells our files from the library's.
    const uint64_t begin = offsets.at(name);
    header.key(name)
        .object()
        .key("data_offsets")
        .list()
        .value(begin)
        .value(begin + array.bytes())
        .end();
    for (const auto& [type, dtype] : kDTypes) {
      if (dtype == array.dtype) header.member("dtype", type);
    }
    header.member("shape", array.shape).end();
  }
  header.end();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  pieces[0] = {reinterpret_cast<const char*>(&length), kLengthBytes};
  pieces[1] = text;
  write_file(file, pieces);
}

}  // namespace maskwright
