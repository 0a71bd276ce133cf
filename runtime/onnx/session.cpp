#include <algorithm>
#include <charconv>

#include <maskwright/core/cores.h>
#include <maskwright/core/log.h>
#include <maskwright/runtime/library_folder.h>
#include <maskwright/runtime/onnx/session.h>
#include <maskwright/runtime/onnx_predictor.h>

#ifndef MASKWRIGHT_ONNXRUNTIME_LIBRARY

namespace maskwright {

bool has_onnx_runtime() { return false; }

std::unique_ptr<exporting::Session> exporting::open_session(std::string_view /*bytes*/,
                                                            const std::filesystem::path& file,
                                                            const SessionOptions& /*options*/) {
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
  constexpr const char* kName = "libonnxruntime.so.1";
  const std::string beside = library_folder() / kName;
  const char* name = chosen;
  for (const char* place : {beside.c_str(), MASKWRIGHT_ONNXRUNTIME_LIBRARY}) {
    if (std::error_code error; name == nullptr && std::filesystem::exists(place, error))
      name = place;
  }
  if (name == nullptr) name = kName;  // Among the system's libraries.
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

bool has_provider(const char* name) {
  return std::ranges::count(Ort::GetAvailableProviders(), name) > 0;
}

/// TensorRT takes minutes to build its engine, so it is asked only for what CUDA's provider lacks.
void add_gpu(Ort::SessionOptions& options, int card, std::string_view bytes) {
  const auto holds = [&](std::string_view kind) {
    return bytes.find(kind) != std::string_view::npos;
  };
  if (has_provider("TensorrtExecutionProvider") &&
      (holds("EfficientNMS_TRT") || holds("DequantizeLinear"))) {
    try {
      OrtTensorRTProviderOptions tensorrt{};
      tensorrt.device_id = card;
      tensorrt.trt_max_partition_iterations = 1000;
      tensorrt.trt_min_subgraph_size = 1;
      tensorrt.trt_max_workspace_size = size_t{2} << 30U;
      tensorrt.trt_int8_enable = holds("DequantizeLinear") ? 1 : 0;
      tensorrt.trt_fp16_enable = tensorrt.trt_int8_enable;  // The other layers of such a file.
      options.AppendExecutionProvider_TensorRT(tensorrt);
    } catch (const Ort::Exception& error) {
      log_warning(
          "only TensorRT computes in INT8 or runs its plugin, and its provider does not load: {}",
          error.what());
    }
  }
  OrtCUDAProviderOptions cuda;
  cuda.device_id = card;
  options.AppendExecutionProvider_CUDA(cuda);
}

/// card: -1 for the CPU.
Ort::SessionOptions session_options(int card, std::string_view bytes) {
  Ort::SessionOptions options;
  if (card >= 0) {
    add_gpu(options, card, bytes);
    return options;
  }
  // An arena would hold on to about twice the memory that a run needs.
  options.DisableCpuMemArena().DisableMemPattern().SetIntraOpNumThreads(available_cores());
  // Round where the file says and nowhere else: the fused INT8 kernels saturate on some CPUs.
  options.AddConfigEntry("session.disable_quant_qdq", "1");
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  return options;
}

class OrtModel : public Session {
 public:
  OrtModel(std::string_view bytes, int card)
      : card_(card),
        session_(environment_, bytes.data(), bytes.size(), session_options(card, bytes)) {}

  [[nodiscard]] std::string device() const override {
    return card_ < 0 ? "cpu" : fmt::format("cuda:{}", card_);
  }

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
    const auto fed = Ort::Value::CreateTensor(
        host, input.memory.get(), input.bytes(), input.shape.data(), input.shape.size(),
        input.dtype == DType::kUInt8 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8
                                     : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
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
  int card_;
  // Failures come back as exceptions, so the log need not repeat them.
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "maskwright"};
  mutable Ort::Session session_;  // Its Run is thread-safe, though not const.
};

/// Null where the CPU is to run it.
std::unique_ptr<Session> open_on_gpu(std::string_view bytes, const std::filesystem::path& file,
                                     const SessionOptions& options) {
  const std::string& device = options.device;
  const bool asked = device.starts_with("cuda");
  const bool offered = has_provider("CUDAExecutionProvider");
  if (!asked && (device != "auto" || !offered)) return nullptr;
  std::string cause =
      "this ONNX Runtime has no CUDA provider; run scripts/setup-onnxruntime --gpu, or set "
      "MASKWRIGHT_ONNXRUNTIME to the library of onnxruntime-gpu";
  try {
    int card = 0;
    if (device.starts_with("cuda:"))
      std::from_chars(&device[5], device.data() + device.size(), card);
    if (offered) return std::make_unique<OrtModel>(bytes, card);
  } catch (const Ort::Exception& error) {
    cause = error.what();
  }
  if (asked && options.insist) refuse("{}: cannot run on {}: {}", file.string(), device, cause);
  log_warning("{}: runs on the CPU, and not on a GPU: {}", file.string(), cause);
  return nullptr;
}

}  // namespace

std::unique_ptr<Session> open_session(std::string_view bytes, const std::filesystem::path& file,
                                      const SessionOptions& options) {
  if (!has_onnx_runtime()) {
    refuse("{}: cannot load ONNX Runtime ({}); set MASKWRIGHT_ONNXRUNTIME to its library",
           file.string(), load_failure());
  }
  if (auto session = open_on_gpu(bytes, file, options)) return session;
  try {
    return std::make_unique<OrtModel>(bytes, -1);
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
