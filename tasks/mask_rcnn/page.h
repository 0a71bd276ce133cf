#pragma once

#include <maskwright/eval/report/pages.h>

namespace maskwright::report {

[[nodiscard]] Page detection_page(const Subject& subject);

}  // namespace maskwright::report
