#pragma once

#include <string>
#include <string_view>

#include <maskwright/core/array.h>

namespace maskwright {

/// The float32 tensors of what `torch.save(model.state_dict(), file)` wrote. It runs nothing that
/// the file names. `name` is for messages.
[[nodiscard]] Arrays read_state_dict(std::string_view bytes, const std::string& name);

}  // namespace maskwright
