#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include <maskwright/core/data_spec.h>
#include <maskwright/core/error.h>
#include <maskwright/core/model_spec.h>
#include <maskwright/core/train_spec.h>

namespace maskwright {

enum class TaskKind { kMaskRcnn, kUnet };

/// kAuto is bf16 on GPUs that have it, fp16 with loss scaling on older ones, fp32 on the CPU.
enum class Precision { kAuto, kFp32, kBf16, kFp16, kFp8 };

struct Spec {
  TaskKind task = TaskKind::kMaskRcnn;
  int64_t seed = 123;
  std::string device = "auto";  // cpu, cuda, cuda:1
  Precision precision = Precision::kAuto;
  bool fast_path = true;  // false runs stock LibTorch layers, with no fusion and no CUDA graph.
  DataSpec data;
  ModelSpec model;
  TrainSpec train;
  EvaluateSpec evaluate;
  // The keys that a file or an override set. A pretrained checkpoint fills in only keys that hold
  // their default and are not among these. It is not saved.
  std::set<std::string> named_keys;

  // The spec or model file that this was read from, and the data that it named before any override.
  // It is not saved.
  Origins origins;
};

/// Reads a YAML or TAO spec, applies `key=value` overrides and checks the result.
/// Paths in the file are relative to it, paths in overrides to the working folder.
[[nodiscard]] Spec load_spec(const std::filesystem::path& file,
                             const std::vector<std::string>& overrides = {});

void apply_overrides(Spec& spec, const std::vector<std::string>& overrides);

/// Throws an InputError that names the first value out of range or at odds with another.
void validate(const Spec& spec);

[[nodiscard]] std::string to_yaml(const Spec& spec);

/// The inverse of `to_yaml`. `source` names the text in messages.
[[nodiscard]] Spec parse_yaml_spec(const std::string& text, const std::filesystem::path& source);

}  // namespace maskwright
