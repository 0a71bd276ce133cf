#include <maskwright/core/task.h>

namespace maskwright {

const TaskTraits& TaskTraits::mask_rcnn() {
  static const TaskTraits traits{.name = "mask_rcnn",
                                 .unit = "objects",
                                 .finds_objects = true,
                                 .first_label = 1,
                                 .size_step = 32,
                                 .fit = Fit::kPadCorner,
                                 .input_name = "Input",
                                 .figure_rows = {"boxes", "masks", "boundaries"},
                                 .figure_columns = 12};
  return traits;
}

}  // namespace maskwright
