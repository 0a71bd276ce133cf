#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/core/category.h>
#include <maskwright/core/spec.h>

/// What an exported file takes, gives and says about itself. The tensors' names are TAO's.
namespace maskwright::exporting {

inline constexpr int kFormatVersion = 1;
inline constexpr int kPlainFormatVersion = 2;  // Of a file with plain outputs.

/// [N, H, W, C] of pixels. Its file's outputs have the names that Predictor::predict gives.
inline constexpr const char* kPlainInput = "image";

/// [N, D, 6]: y1 x1 y2 x2 label score.
inline constexpr const char* kDetectionsOutput = "generate_detections";
/// [N, D, K + 1, M, M] logits.
inline constexpr const char* kMasksOutput = "mask_fcn_logits/BiasAdd";
/// int32 [N, H, W, 1].
inline constexpr const char* kLabelsOutput = "argmax_1";
/// [N, 1, H, W] probabilities.
inline constexpr const char* kSigmoidOutput = "sigmoid/Sigmoid:0";

/// The input is float32 [N, C, H, W] of scale * (pixel - offset), as nvinfer makes it.
struct Preprocessing {
  std::string input;
  float scale = 1;
  std::vector<float> offsets;  // In the input's order of channels.
  bool bgr = false;
};

[[nodiscard]] Preprocessing preprocessing_for(const Spec& spec);

/// images: uint8 or float32 [N, H, W, C], as Predictor::predict takes them.
[[nodiscard]] Array preprocess(const Array& images, const Preprocessing& preprocessing);

struct Description {
  Spec spec;
  Classes classes;
  int batch_size = 1;
  bool free_batch = false;  // It takes any other size too.
  bool plain = false;
  std::vector<double> thresholds;  // As Predictor::thresholds gives them.
};

using Metadata = std::map<std::string, std::string>;

[[nodiscard]] Metadata to_metadata(const Description& description);

/// Throws an InputError that names `file` unless we wrote the metadata.
[[nodiscard]] Description from_metadata(const Metadata& metadata,
                                        const std::filesystem::path& file);

}  // namespace maskwright::exporting
