#pragma once

#include <maskwright/eval/report/pages.h>

namespace maskwright::report {

[[nodiscard]] Page segmentation_page(const Subject& subject);

}  // namespace maskwright::report
