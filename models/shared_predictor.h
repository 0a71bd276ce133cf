#pragma once

#include <memory>

#include <maskwright/core/predictor.h>

namespace maskwright {

class Model;

/// As `make_predictor`, but with no copy: the model is in eval mode, and its weights must not
/// change while the predictor lives.
[[nodiscard]] std::unique_ptr<Predictor> share_as_predictor(std::shared_ptr<Model> model,
                                                            int batch_size);

}  // namespace maskwright
