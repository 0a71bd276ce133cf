#include <maskwright/core/task.h>

namespace maskwright {

const TaskTraits& TaskTraits::unet() {
  static const TaskTraits traits{.name = "unet",
                                 .unit = "pixels",
                                 .finds_objects = false,
                                 .first_label = 0,
                                 .size_step = 1,
                                 .fit = std::nullopt,
                                 .input_name = "input_1:0",
                                 .figure_rows = {"pixels"},
                                 .figure_columns = 6};
  return traits;
}

}  // namespace maskwright
