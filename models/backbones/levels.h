#pragma once

#include <map>

#include <maskwright/models/backbone.h>

namespace maskwright {

/// Level L has the stride 2^L.
inline constexpr int kTopLevel = 5;

/// For each level that the backbone has, the place among its maps. Refuses strides that cannot be.
[[nodiscard]] std::map<int, size_t> levels_of(const Backbone& backbone);

/// `backbone.forward(x)`, held to the strides that it declares.
[[nodiscard]] std::vector<Tensor> maps_of(Backbone& backbone, const Tensor& x);

}  // namespace maskwright
