#pragma once

#include <filesystem>

namespace maskwright {

/// Where libmaskwright_runtime lies, or the program that has it linked in.
[[nodiscard]] std::filesystem::path library_folder();

}  // namespace maskwright
