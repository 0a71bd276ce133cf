#pragma once

#include <maskwright/core/checkpoint.h>
#include <maskwright/core/predictor.h>

/// `make_predictor` under a plain name. libmaskwright defines it, and the runtime, which has no
/// LibTorch, looks it up. The caller owns the result.
extern "C" maskwright::Predictor* maskwright_make_predictor(
    const maskwright::Checkpoint& checkpoint, int batch_size);

/// Likewise `coco_checkpoint`, since the runtime downloads nothing.
extern "C" void maskwright_find_coco(std::filesystem::path* checkpoint);
