#pragma once

#include <map>

#include <maskwright/models/backbone.h>

namespace maskwright {

/// Level L has the stride 2^L.
inline constexpr int kTopLevel = 5;

/// For each level that the backbone has, the place among its maps. Refuses strides that cannot be.
[[nodiscard]] std::map<int, size_t> levels_of(const Backbone& backbone);

/// A backbone that is faster if our own pyramid alone reads its maps.
class SparesFinestMap {
 public:
  virtual ~SparesFinestMap() = default;
  /// As `forward`, but that the first map may be undefined.
  virtual std::vector<Tensor> coarser_maps(const Tensor& x) = 0;
};

/// `backbone.forward(x)`, held to the strides that it declares. for_fpn: nothing else reads them.
[[nodiscard]] std::vector<Tensor> maps_of(Backbone& backbone, const Tensor& x,
                                          bool for_fpn = false);

}  // namespace maskwright
