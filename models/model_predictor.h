#pragma once

#include <memory>

#include <maskwright/core/predictor.h>

namespace maskwright {

class Model;

/// Runs a copy of the model's present weights, on the device and at the size and precision that its
/// spec gives. On a GPU each batch is one CUDA graph, and copies overlap it. Where the GPU that the
/// model trained on is absent, it takes what there is.
[[nodiscard]] std::unique_ptr<Predictor> make_predictor(const Model& model, int batch_size);

struct Checkpoint;
[[nodiscard]] std::unique_ptr<Predictor> make_predictor(const Checkpoint& checkpoint,
                                                        int batch_size);

}  // namespace maskwright
