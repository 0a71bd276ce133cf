#pragma once

#include <maskwright/models/model.h>

namespace maskwright {

/// Freezes the backbone as `freeze_bn` and `freeze_blocks` say, whatever kinds of layer it has.
void freeze(Model& model);

/// The names of the blocks that the spec freezes and the backbone lacks.
[[nodiscard]] std::vector<std::string> missing_blocks(const Model& model);

}  // namespace maskwright
