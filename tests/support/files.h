#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include <maskwright/core/io/files.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright::testing {

/// An empty folder that is removed with all it holds when this goes out of scope.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "maskwright-test-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  /// Writes a file here and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view contents) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    write_file(path_ / name, contents);
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

/// A path under ../shared, which holds data whose terms keep it out of the repository. Without it
/// this prints that the test is skipped: `auto data = shared("data/isbi"); if (!data) return;`
inline std::optional<std::filesystem::path> shared(const std::filesystem::path& name) {
  const std::filesystem::path folder = "../shared";
  if (std::filesystem::is_directory(folder)) return folder / name;
  skip((folder / name).string());
  return std::nullopt;
}

}  // namespace maskwright::testing
