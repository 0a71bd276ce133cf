#include <dlfcn.h>

#include <maskwright/runtime/library_folder.h>

namespace maskwright {

std::filesystem::path library_folder() {
  static constexpr char kInside = 0;
  Dl_info library{};
  if (::dladdr(&kInside, &library) == 0 || library.dli_fname == nullptr) return {};
  return std::filesystem::path(library.dli_fname).parent_path();
}

}  // namespace maskwright
