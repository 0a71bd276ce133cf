#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/onnx/nms_kind.h>

namespace maskwright {

enum class DataType { kFp32, kFp16, kInt8 };

/// kTao has TAO's tensors, which DeepStream's parsers read. kPlain takes pixels as they are.
enum class OutputKind { kTao, kPlain };

struct CalibrationOptions {
  std::filesystem::path images;      // A folder. Empty takes the images that the model trained on.
  int max_images = 64;               // Spread evenly over what there is.
  bool ignore_qat = false;           // Calibrate even if training learned the ranges.
  std::filesystem::path cache_file;  // TensorRT's calibration cache; empty writes FILE.cal.bin.
  std::filesystem::path json_file;   // TAO's {"tensor_scales": ...}; empty writes none.
  std::filesystem::path
      default_cache_file;  // Stands for FILE.cal.bin, without being the user's choice.
};

struct DeepStreamOptions {
  bool enabled = false;
  std::filesystem::path config_file;  // Empty writes nvinfer_config.txt beside the model.
  std::filesystem::path labels_file;  // Empty writes labels.txt beside the model.
};

struct EngineOptions {
  std::filesystem::path file;  // Empty builds no TensorRT engine.
  int64_t workspace_mib = 2048;
};

struct ExportOptions {
  std::filesystem::path output;  // FILE.onnx
  DataType data_type = DataType::kFp32;
  int batch_size = 1;
  std::optional<std::array<int, 2>> image_size;  // Height, width; empty keeps the trained size.
  NmsKind nms = NmsKind::kStandard;
  int opset = 17;  // Or 16.
  CalibrationOptions calibration;
  DeepStreamOptions deepstream;
  EngineOptions engine;
  // Where ONNX Runtime is installed, run the file beside the checkpoint, and write nothing if they
  // differ by more than the precision explains.
  bool verify = true;
  GraphKind graph = GraphKind::kStandard;
  OutputKind outputs = OutputKind::kTao;
};

/// Writes the checkpoint's whole model as one ONNX file, and the other files that `options` ask
/// for. A failure leaves no half-written file.
void export_model(const Checkpoint& checkpoint, const ExportOptions& options);

}  // namespace maskwright
