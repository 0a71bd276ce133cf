#include <maskwright/core/cores.h>
#include <maskwright/core/log.h>
#include <maskwright/runtime/onnx/session.h>
#include <maskwright/runtime/onnx_predictor.h>

#ifndef MASKWRIGHT_ONNXRUNTIME_LIBRARY

namespace maskwright {

bool has_onnx_runtime() { return false; }

std::unique_ptr<exporting::Session> exporting::open_session(std::string_view /*bytes*/,
                                                            const std::filesystem::path& file) {
  refuse("{}: this build cannot run ONNX files; run scripts/setup-onnxruntime and build again",
         file.string());
}

}  // namespace maskwright

#else

// The library is loaded when a model is first run, so the C++ API must not look for it at start.
#define ORT_API_MANUAL_INIT
// The API keeps the library in a global, which a program with its own ONNX Runtime must not share.
#define Ort MaskwrightOrt
#include <dlfcn.h>
#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <cstring>

namespace maskwright {
namespace exporting {
namespace {

constexpr uint32_t kApiVersion = 14;  // Release 1.14, which has all that we call.

/// Why ONNX Runtime cannot be used, or nothing.
std::string load_library() {
  const char* chosen = std::getenv("MASKWRIGHT_ONNXRUNTIME");
  const char* name = chosen != nullptr ? chosen : MASKWRIGHT_ONNXRUNTIME_LIBRARY;
  // On another machine than the build's, it may lie beside us or among the system's libraries.
  if (std::error_code error; chosen == nullptr && !std::filesystem::exists(name, error))
    name = "libonnxruntime.so.1";
  void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  void* entry = handle != nullptr ? dlsym(handle, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) return dlerror();
  const OrtApi* api = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)()->GetApi(kApiVersion);
  if (api == nullptr) return fmt::format("{} is older than release 1.{}", name, kApiVersion);
  Ort::InitApi(api);
  return {};
}

const std::string& load_failure() {
  static const std::string failure = load_library();
  return failure;
}

Array to_array(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  const ONNXTensorElementDataType type = info.GetElementType();
  if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT && type != ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32) {
    throw std::runtime_error("the model has an output that is neither float32 nor int32");
  }
  const Array array =
      Array::empty(type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT ? DType::kFloat32 : DType::kInt32,
                   info.GetShape());
  std::memcpy(array.memory.get(), value.GetTensorRawData(), array.bytes());
  return array;
}

Ort::SessionOptions session_options() {
  Ort::SessionOptions options;
  // An arena would hold on to about twice the memory that a run needs.
  options.DisableCpuMemArena().DisableMemPattern().SetIntraOpNumThreads(available_cores());
  // Round where the file says and nowhere else: the fused INT8 kernels saturate on some CPUs.
  options.AddConfigEntry("session.disable_quant_qdq", "1");
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  return options;
}

class OrtModel : public Session {
 public:
  explicit OrtModel(std::string_view bytes)
      : session_(environment_, bytes.data(), bytes.size(), session_options()) {}

  [[nodiscard]] Metadata metadata() const override {
    const Ort::AllocatorWithDefaultOptions allocator;
    const Ort::ModelMetadata all = session_.GetModelMetadata();
    Metadata entries;
    for (const auto& key : all.GetCustomMetadataMapKeysAllocated(allocator)) {
      entries[key.get()] = all.LookupCustomMetadataMapAllocated(key.get(), allocator).get();
    }
    return entries;
  }

  [[nodiscard]] Arrays run(const std::string& name, const Array& input) const override {
    const Ort::AllocatorWithDefaultOptions allocator;
    Ort::IoBinding binding(session_);
    const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    const auto fed =
        Ort::Value::CreateTensor(host, input.memory.get(), input.bytes(), input.shape.data(),
                                 input.shape.size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    binding.BindInput(name.c_str(), fed);
    for (size_t i = 0; i < session_.GetOutputCount(); ++i) {
      binding.BindOutput(session_.GetOutputNameAllocated(i, allocator).get(), host);
    }
    session_.Run(Ort::RunOptions(), binding);
    const std::vector<std::string> names = binding.GetOutputNames();
    const std::vector<Ort::Value> made = binding.GetOutputValues();
    Arrays outputs;
    for (size_t i = 0; i < names.size(); ++i) outputs[names[i]] = to_array(made[i]);
    return outputs;
  }

 private:
  // Failures come back as exceptions, so the log need not repeat them.
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "maskwright"};
  mutable Ort::Session session_;  // Its Run is thread-safe, though not const.
};

}  // namespace

std::unique_ptr<Session> open_session(std::string_view bytes, const std::filesystem::path& file) {
  if (!has_onnx_runtime()) {
    refuse("{}: cannot load ONNX Runtime ({}); set MASKWRIGHT_ONNXRUNTIME to its library",
           file.string(), load_failure());
  }
  try {
    return std::make_unique<OrtModel>(bytes);
  } catch (const Ort::Exception& error) {
    if (std::strstr(error.what(), "EfficientNMS_TRT") != nullptr) {
      refuse("{}: only TensorRT runs EfficientNMS_TRT; export with --nms standard to run it here",
             file.string());
    }
    refuse("{}: ONNX Runtime cannot load it: {}", file.string(), error.what());
  }
}

}  // namespace exporting

bool has_onnx_runtime() { return exporting::load_failure().empty(); }

}  // namespace maskwright

#endif
