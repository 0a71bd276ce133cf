#pragma once

#include <memory>

#include <maskwright/models/backbone.h>

namespace maskwright {

/// depth: 10, 18 or 34, of basic blocks; 50 or 101, of bottlenecks.
[[nodiscard]] std::shared_ptr<Backbone> make_resnet(int depth, const ModelSpec& spec);

}  // namespace maskwright
