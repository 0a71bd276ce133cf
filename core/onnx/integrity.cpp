#include <onnx/onnx_pb.h>

#include <maskwright/core/io/safetensors.h>
#include <maskwright/core/log.h>
#include <maskwright/core/onnx/integrity.h>
#include <maskwright/core/text.h>

namespace maskwright::exporting {
namespace {

constexpr const char* kChecksumKey = "maskwright.checksum";

/// Protobuf reads two messages, one after the other, as one.
std::string entry_for(std::string_view bytes) {
  onnx::ModelProto more;
  auto& entry = *more.add_metadata_props();
  entry.set_key(kChecksumKey);
  entry.set_value(fmt::format("{:010} {:08x}", bytes.size(), crc32_of(bytes)));
  return more.SerializeAsString();
}

}  // namespace

std::string with_checksum(std::string bytes) { return bytes.append(entry_for(bytes)); }

void check_integrity(std::string_view bytes, const std::filesystem::path& file) {
  const std::string_view body =
      bytes.substr(0, bytes.size() - std::min(bytes.size(), entry_for({}).size()));
  const std::string entry = entry_for(body);
  const std::string_view without_crc = std::string_view(entry).substr(0, entry.size() - 8);
  if (bytes.substr(body.size()).starts_with(without_crc) && !bytes.ends_with(entry)) {
    refuse(
        "{}: is damaged: it fails its checksum. Copy it again or, if you changed it on purpose, "
        "remove {} from its metadata",
        file.string(), kChecksumKey);
  }
  onnx::ModelProto model;
  // ONNX Runtime names what is wrong with a file that does not parse.
  if (bytes.size() > INT_MAX || !model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    return;
  for (onnx::TensorProto& tensor : *model.mutable_graph()->mutable_initializer()) {
    const bool half = tensor.data_type() == onnx::TensorProto::FLOAT16;
    if (!half && tensor.data_type() != onnx::TensorProto::FLOAT) continue;
    std::string& raw = *tensor.mutable_raw_data();
    const Array numbers{half ? DType::kFloat16 : DType::kFloat32,
                        {std::ssize(raw) / (half ? 2 : 4)},
                        std::shared_ptr<void>(raw.data(), [](void* /*borrowed*/) {})};
    if (!first_non_finite({{"weights", numbers}}).empty()) {
      refuse("{}: its weights are not finite (in {}), so it is damaged; export it again",
             file.string(), tensor.name());
    }
  }
}

}  // namespace maskwright::exporting
