#include <maskwright/core/data_spec.h>

namespace maskwright {

bool is_given(const DataSource& source) {
  return !source.annotations.empty() || !source.images.empty() || !source.shards.empty() ||
         !source.masks.empty() || !source.image_lists.empty();
}

}  // namespace maskwright
