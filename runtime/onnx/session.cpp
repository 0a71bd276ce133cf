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

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <cstdlib>
#include <cstring>

namespace maskwright {
namespace exporting {
namespace {

constexpr uint32_t kApiVersion = 14;  // Release 1.14. Later libraries serve it too.

struct Library {
  const OrtApi* api = nullptr;
  std::string failure;
};

Library load_library() {
  const char* chosen = std::getenv("MASKWRIGHT_ONNXRUNTIME");
  const char* name = chosen != nullptr ? chosen : MASKWRIGHT_ONNXRUNTIME_LIBRARY;
  void* handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
  void* entry = handle != nullptr ? dlsym(handle, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) return {nullptr, dlerror()};
  const OrtApi* api = reinterpret_cast<decltype(&OrtGetApiBase)>(entry)()->GetApi(kApiVersion);
  return {api, fmt::format("{} is older than release 1.{}", name, kApiVersion)};
}

const Library& library() {
  static const Library loaded = load_library();
  return loaded;
}

const OrtApi& api() { return *library().api; }

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void check(OrtStatus* status) {
  const Owned<OrtStatus> owned(status, api().ReleaseStatus);
  if (owned) throw std::runtime_error(api().GetErrorMessage(status));
}

/// Calls a function whose last parameter receives its result.
template <typename T, typename Function, typename... Args>
T get(Function function, Args... args) {
  T result{};
  check(function(args..., &result));
  return result;
}

template <typename T, typename Function, typename... Args>
Owned<T> create(void (*release)(T*), Function function, Args... args) {
  return {get<T*>(function, args...), release};
}

OrtAllocator* allocator() { return get<OrtAllocator*>(api().GetAllocatorWithDefaultOptions); }

std::string take_text(char* text) {
  std::string copy = text;
  check(api().AllocatorFree(allocator(), text));
  return copy;
}

Array to_array(Owned<OrtValue> value) {
  const auto info =
      create(api().ReleaseTensorTypeAndShapeInfo, api().GetTensorTypeAndShape, value.get());
  std::vector<int64_t> shape(get<size_t>(api().GetDimensionsCount, info.get()));
  check(api().GetDimensions(info.get(), shape.data(), shape.size()));
  const auto type = get<ONNXTensorElementDataType>(api().GetTensorElementType, info.get());
  if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT && type != ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32) {
    throw std::runtime_error("the model has an output that is neither float32 nor int32");
  }
  const Array array = Array::empty(
      type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT ? DType::kFloat32 : DType::kInt32, shape);
  std::memcpy(array.memory.get(), get<void*>(api().GetTensorMutableData, value.get()),
              array.bytes());
  return array;
}

class OrtModel : public Session {
 public:
  explicit OrtModel(std::string_view bytes) {
    const auto options = create(api().ReleaseSessionOptions, api().CreateSessionOptions);
    // An arena would hold on to about twice the memory that a run needs.
    check(api().DisableCpuMemArena(options.get()));
    check(api().DisableMemPattern(options.get()));
    check(api().SetIntraOpNumThreads(options.get(), available_cores()));
    // Round where the file says and nowhere else: the fused INT8 kernels saturate on some CPUs.
    check(api().AddSessionConfigEntry(options.get(), "session.disable_quant_qdq", "1"));
    check(api().AddSessionConfigEntry(options.get(), "session.intra_op.allow_spinning", "0"));
    session_ = create(api().ReleaseSession, api().CreateSessionFromArray, environment_.get(),
                      bytes.data(), bytes.size(), options.get());
  }

  [[nodiscard]] Metadata metadata() const override {
    const auto all =
        create(api().ReleaseModelMetadata, api().SessionGetModelMetadata, session_.get());
    char** keys = nullptr;
    const auto count =
        get<int64_t>(api().ModelMetadataGetCustomMetadataMapKeys, all.get(), allocator(), &keys);
    Metadata entries;
    for (int64_t i = 0; i < count; ++i) {
      const std::string key = take_text(keys[i]);
      entries[key] = take_text(get<char*>(api().ModelMetadataLookupCustomMetadataMap, all.get(),
                                          allocator(), key.c_str()));
    }
    if (count > 0) check(api().AllocatorFree(allocator(), keys));
    return entries;
  }

  [[nodiscard]] Arrays run(const std::string& name, const Array& input) const override {
    const auto host = create(api().ReleaseMemoryInfo, api().CreateCpuMemoryInfo, OrtDeviceAllocator,
                             OrtMemTypeDefault);
    const auto fed = create(api().ReleaseValue, api().CreateTensorWithDataAsOrtValue, host.get(),
                            input.memory.get(), input.bytes(), input.shape.data(),
                            input.shape.size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    const size_t count = get<size_t>(api().SessionGetOutputCount, session_.get());
    std::vector<std::string> names(count);
    std::vector<const char*> name_pointers(count);
    for (size_t i = 0; i < count; ++i) {
      names[i] = take_text(get<char*>(api().SessionGetOutputName, session_.get(), i, allocator()));
      name_pointers[i] = names[i].c_str();
    }
    const char* input_name = name.c_str();
    const OrtValue* input_value = fed.get();
    std::vector<OrtValue*> made(count);
    check(api().Run(session_.get(), nullptr, &input_name, &input_value, 1, name_pointers.data(),
                    count, made.data()));
    Arrays outputs;
    for (size_t i = 0; i < count; ++i) outputs[names[i]] = to_array({made[i], api().ReleaseValue});
    return outputs;
  }

 private:
  // Failures come back as statuses, so the log need not repeat them.
  Owned<OrtEnv> environment_ =
      create(api().ReleaseEnv, api().CreateEnv, ORT_LOGGING_LEVEL_FATAL, "maskwright");
  Owned<OrtSession> session_{nullptr, api().ReleaseSession};
};

}  // namespace

std::unique_ptr<Session> open_session(std::string_view bytes, const std::filesystem::path& file) {
  if (!has_onnx_runtime()) {
    refuse("{}: cannot load ONNX Runtime ({}); set MASKWRIGHT_ONNXRUNTIME to its library",
           file.string(), library().failure);
  }
  try {
    return std::make_unique<OrtModel>(bytes);
  } catch (const std::runtime_error& error) {
    if (std::strstr(error.what(), "EfficientNMS_TRT") != nullptr) {
      refuse("{}: only TensorRT runs EfficientNMS_TRT; export with --nms standard to run it here",
             file.string());
    }
    refuse("{}: ONNX Runtime cannot load it: {}", file.string(), error.what());
  }
}

}  // namespace exporting

bool has_onnx_runtime() { return exporting::library().api != nullptr; }

}  // namespace maskwright

#endif
